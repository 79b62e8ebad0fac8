"""Break the code in many small ways, and fail unless the tests catch every one."""

import argparse
import os
import re
import signal
import sys

from mutation.faults import read_catalogue
from mutation.killers import remember
from mutation.page import render_page
from mutation.project import KILLERS, OUTPUT, GateError, InputError, read_project, relative_path
from mutation.report import print_report, report_error
from mutation.runner import run_gate
from mutation.scope import choose_scope
from mutation.verdict import merge, read_verdict

WORKER_BYTES = 6_500_000_000  # the most that a worker takes, with test files that import torch and JAX


def shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"{text} is not a shard; write the second of four as 2/4")
    return int(found[1]), int(found[2])


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(min(cores, memory // WORKER_BYTES), 1)


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m mutation", description=__doc__)
    part = parser.add_mutually_exclusive_group()
    part.add_argument(
        "--only", type=relative_path, nargs="+", default=[], help="mutate only these files or folders"
    )
    part.add_argument(
        "--since", metavar="REF", help="mutate only the lines changed since this commit, branch or tag"
    )
    part.add_argument("--shard", type=shard, help="run one share of the mutants, such as 2/4")
    part.add_argument("--merge", action="store_true", help=f"join the shards in {OUTPUT} into one verdict")
    part.add_argument(
        "--remember",
        action="store_true",
        help=f"after a whole run, record in {KILLERS} which test killed each mutant",
    )
    parser.add_argument(
        "--again",
        action="store_true",
        help="with --only or --since, skip the mutants that the last such run killed",
    )
    parser.add_argument(
        "--workers",
        type=int,
        default=default_workers(),
        help="how many mutants to run at once; by default one per core, as far as memory allows",
    )
    arguments = parser.parse_args(argv)
    if arguments.workers < 1:
        parser.error("--workers must be at least 1")
    if arguments.again and not arguments.only and arguments.since is None:
        parser.error("--again needs --only or --since; the whole gate never reuses results")
    return arguments


def report_name(arguments: argparse.Namespace) -> str:
    if arguments.shard:
        return "shard-{}-of-{}".format(*arguments.shard)
    return "only" if arguments.only else "report" if arguments.since is None else "since"


def run(arguments: argparse.Namespace) -> bool:
    data, page = (OUTPUT / f"{report_name(arguments)}.{kind}" for kind in ("json", "html"))
    earlier = read_verdict(data).results if arguments.again and data.exists() else []
    if not arguments.only and arguments.since is None:  # a green report must not outlive a run that fails
        data.unlink(missing_ok=True)
        page.unlink(missing_ok=True)
    project = read_project()
    if arguments.merge:
        verdict = merge(OUTPUT, project.fingerprint())
    else:
        scope = choose_scope(project, arguments.only, arguments.since)
        verdict = run_gate(project, scope, arguments.shard or (1, 1), arguments.workers, earlier)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    data.write_text(verdict.model_dump_json(indent=1), encoding="utf-8")
    page.write_text(render_page(verdict, project.sources, read_catalogue()), encoding="utf-8")
    print_report(verdict)
    print(f"Reports: {page} and {data}")
    return verdict.is_green()


def remember_last_run() -> bool:
    report = OUTPUT / "report.json"
    if not report.exists():
        raise InputError(f"there is no {report} to remember; run the whole gate first")
    print(f"{KILLERS} has the killers of {remember(read_verdict(report).results)} edits")
    return True


def main(argv: list[str] | None = None) -> int:
    try:
        arguments = parse(argv)
        return 0 if (remember_last_run() if arguments.remember else run(arguments)) else 1
    except GateError as error:
        return report_error(error)
    except KeyboardInterrupt:
        print("Interrupted: there is no verdict.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    sys.exit(main())
