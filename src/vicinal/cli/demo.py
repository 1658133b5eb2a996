"""`vicinal demo`."""

from argparse import Namespace
from typing import Any

from vicinal.cli.options import add_output, print_notes


def add_parser(subparsers: Any) -> None:
    summary = "map the Indian Pines scene from small training patches"
    parser = subparsers.add_parser("demo", help=summary, description=f"{summary.capitalize()}, and score the map.")
    add_output(parser, "vicinal-demo")


def run(args: Namespace) -> None:
    from vicinal.jobs.demo import COMPONENTS, CREDIT, run_demo

    demo = run_demo(args.output, args.overwrite)
    print_notes(demo.notes)
    print(f"Indian Pines, 200 bands and 16 classes, trained on {demo.patches} patches ({demo.trained:,} pixels).")
    print(f"Error on the other {demo.scored:,} reference pixels:")
    print(f"  {demo.error:6.1%}  Vicinal")
    print(f"  {demo.ordinary_error:6.1%}  ordinary Gaussian maximum likelihood, on {COMPONENTS} principal components")
    print(f"The map is {args.output / 'map.tif'} and its report is {args.output / 'report.html'}.")
    print(CREDIT)
