"""`python -m point_perception` is the `point-perception` command."""

from point_perception.cli.app import main

if __name__ == "__main__":
    main()
