"""Print pip constraints that pin each dependency in pyproject.toml to its lower bound."""

import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parent.parent / "pyproject.toml"


def main():
    project = tomllib.loads(PYPROJECT.read_text())["project"]
    for group in [project["dependencies"], *project["optional-dependencies"].values()]:
        for requirement in group:
            if ">=" in requirement:
                print(requirement.replace(">=", "=="))


if __name__ == "__main__":
    main()
