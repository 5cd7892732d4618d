"""Runs the fuzz targets under atheris, one after another."""

import argparse
import subprocess
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ptc_ssh", "remote_bootstrap", "tests"]):
    from tests.fuzz.choices import Choices
    from tests.fuzz.targets import TARGETS


def fuzz(name, seconds, folder):
    """Ends the process, as libFuzzer does."""
    corpus = folder / name
    corpus.mkdir(parents=True, exist_ok=True)
    limits = [f"-max_total_time={seconds}", "-max_len=1024", "-len_control=0", "-timeout=20", "-rss_limit_mb=1024"]
    report = ["-verbosity=0", "-print_final_stats=1", f"-artifact_prefix={corpus}-"]
    atheris.Setup([sys.argv[0], *limits, *report, str(corpus)], lambda data: TARGETS[name](Choices(data)))
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    parser.add_argument("target", nargs="?", choices=list(TARGETS), help="default: all of them")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--folder", type=Path, default=Path(".fuzz_cache"), help="for the corpus and failing inputs")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run TARGET once on a saved input")
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    if options.replay:
        if not (options.target and options.replay.is_file()):
            parser.error("--replay needs a target and a file that exists")
        TARGETS[options.target](Choices(options.replay.read_bytes()))
    elif options.target:
        fuzz(options.target, options.seconds, options.folder)
    else:
        command = [sys.executable, "-m", "tests.fuzz", *sys.argv[1:]]
        failed = []
        for name in TARGETS:
            print(f"== {name}", flush=True)
            if subprocess.run([*command, name]).returncode:
                failed.append(name)
        sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


main()
