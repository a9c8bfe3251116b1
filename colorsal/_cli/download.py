"""colorsal download"""

from typing import Annotated

import typer

from colorsal._util import parameters


def run_download(
    methods: Annotated[
        list[str] | None,
        typer.Argument(help="subject-dino (the default), apnet-dino, apnet or n-apnet."),
    ] = None,
) -> None:
    """Download the backbones of methods for offline use, and print their directories."""
    from colorsal._models import hub

    repositories = {"subject-dino": hub.DINO, "apnet-dino": hub.DINO}
    repositories |= {"apnet": hub.VGG, "n-apnet": hub.VGG}
    requested_repositories = [
        repositories[parameters.validate_choice("method with a backbone", name, repositories)]
        for name in methods or ["subject-dino"]
    ]
    for repository in dict.fromkeys(requested_repositories):
        print(hub.download_backbone(repository))
