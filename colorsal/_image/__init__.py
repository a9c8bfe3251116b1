"""Image validation, decoding, color conversion, resizing, drawing and encoding."""
