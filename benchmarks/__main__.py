"""`make bench`: compare our speed with the peers', then run the further benchmarks."""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks import report
from benchmarks.comparisons import COMPARISONS
from benchmarks.race import Race
from benchmarks.wire import WrongAnswer

# Modules that print their own figures. Each sets Django up its own way, so each gets a process.
FURTHER = [
    path.stem
    for path in sorted(Path(__file__).parent.glob("*.py"))
    if not path.stem.startswith("_") and "\ndef main(" in path.read_text()
]


def parse_options():
    keys = [comparison.key for comparison in COMPARISONS] + FURTHER
    parser = argparse.ArgumentParser(prog="make bench ARGS=...", epilog=f"Keys: {' '.join(keys)}")
    parser.add_argument(
        "--only", nargs="+", metavar="WORDS", help="keys, or parts of them: trivial, rows-1-sqlite"
    )
    parser.add_argument("--seconds", type=positive, default=1, help="of each run against the peers")
    parser.add_argument("--rounds", type=positive, default=3, help="timed runs for each median")
    parser.add_argument(
        "--no-middleware", action="store_true", help="empty MIDDLEWARE, for us and for django-mcpz"
    )
    parser.add_argument(
        "--write", type=Path, metavar="FOLDER", help="save benchmarks.md and benchmarks.svg there"
    )
    options = parser.parse_args()
    options.keys = set() if options.only else set(keys)
    for words in options.only or []:
        matches = [key for key in keys if f"-{words}-" in f"-{key}-"]
        options.keys.update(matches or parser.error(f"No key holds {words!r}. {parser.epilog}"))
    return options


def positive(text):
    if int(text) < 1:
        raise ValueError
    return int(text)


def compare(options, failures):
    outcomes = []
    variables = {"BENCH_NO_MIDDLEWARE": str(options.no_middleware)}
    with Race(seconds=options.seconds, rounds=options.rounds, variables=variables) as race:
        for comparison in (each for each in COMPARISONS if each.key in options.keys):
            try:
                outcomes.append(race.run(comparison))
                print(report.as_text(outcomes[-1]), end="\n\n", flush=True)
            except WrongAnswer as error:
                failures.append(comparison.key)
                print(f"{comparison.title}: WRONG ANSWER from {error}\n", flush=True)
    return outcomes


def run_further(name, failures):
    command = [sys.executable, "-c", f"from benchmarks.{name} import main; main()"]
    process = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if process.returncode:
        failures.append(name)
    return f"## {name}\n\n```text\n{process.stdout.strip()}\n```"


def main():
    options = parse_options()
    failures, sections = [], []
    if outcomes := compare(options, failures):
        sections += [report.conditions(options), report.as_markdown(outcomes)]
        print(*sections, sep="\n\n", flush=True)
    for name in (each for each in FURTHER if each in options.keys):
        sections.append(run_further(name, failures))
        print(f"\n{sections[-1]}", flush=True)
    if options.write:
        options.write.mkdir(parents=True, exist_ok=True)
        (options.write / "benchmarks.md").write_text("\n\n".join(sections) + "\n")
        if outcomes:
            (options.write / "benchmarks.svg").write_text(report.as_svg(outcomes))
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}")


main()
