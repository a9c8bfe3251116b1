"""colorsal study"""

import typer

from colorsal._cli.study import ablation, color, importance, popout

app = typer.Typer(help="Run the experiments of the two papers.", no_args_is_help=True)
app.command("color")(color.run_color_study)
app.command("twins")(color.write_twins)
app.command("features")(importance.run_feature_study)
app.add_typer(popout.app, name="popout")
app.command("ablation")(ablation.run_ablation)
