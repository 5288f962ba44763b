"""The `pytfc` command. Each subcommand is a module here with a `main`, imported only when it runs."""

import argparse
import codecs
import importlib
import os
import sys
from collections.abc import Sequence
from typing import Any

from pytfc import errors

FAILED, INTERRUPTED, BROKEN_PIPE = 1, 130, 141
INPUT_FORMATS = ("csv", "tsv", "json", "jsonl", "text", "tfrecord", "bytes")
OUTPUT_FORMATS = ("json", "jsonl", "csv", "npy", "npz")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *unused: Any) -> None:
        from pytfc._binding._calls import lib, text

        print(f"pytfc {text(lib.TFC_Version())} (TF_Version {text(lib.TF_Version())})")
        parser.exit()


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected LOW:HIGH, as in 0:1, but got {text!r}") from None
    return low, high


def _shape(text: str) -> tuple[str, list[int]]:
    key, _, sizes = text.rpartition("=")
    if not key or not all(size.isdecimal() for size in _names(sizes)):
        raise argparse.ArgumentTypeError(f"expected NAME=SIZES, as in image=1,224,224,3, but got {text!r}")
    return key, [int(size) for size in _names(sizes)]


def _pair(text: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not key or not separator:
        raise argparse.ArgumentTypeError(f"expected the name of an input and then =, but got {text!r}")
    return key, value


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive whole number, but got {text!r}")
    return int(text)


def _encoding(name: str) -> str:
    try:
        found = codecs.lookup(name).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"there is no encoding {name!r}") from None
    return "utf-8-sig" if found == "utf-8" else found


def _delimiter(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1 or character in '"\r\n':
        raise argparse.ArgumentTypeError(f"expected one character, or tab, but got {text!r}")
    return character


def _add_input_options(parser: argparse.ArgumentParser) -> None:
    about = (
        "CSV, TSV, JSON, JSON Lines, text, TFRecord, .npy, .npz, an image or sound; a folder or a pattern of "
        "such files; - for standard input; or a value in JSON. NAME may be left out for the only input, and "
        "for a file that names its inputs"
    )
    parser.add_argument("files", nargs="*", metavar="[NAME=]FILE", help=about)
    add = parser.add_argument_group("reading inputs").add_argument
    add("--value", type=_pair, action="append", metavar="NAME=TEXT", help="an input's value, as it stands")
    about = "default: by each file's suffix. bytes passes a whole file as one string"
    add("--input-format", choices=INPUT_FORMATS, help=about)
    about = "the column, key or feature that holds an input (default: the one with its name)"
    add("--column", type=_pair, action="append", metavar="NAME=HEADER", help=about)
    add("--encoding", type=_encoding, metavar="NAME", help="of text files (default: utf-8)")
    add("--delimiter", type=_delimiter, metavar="CHAR", help="of tables (default: as the header shows)")
    add("--decimal", choices=".,", metavar="MARK", help=". or , (default: as the table's numbers show)")
    add("--no-quotes", action="store_true", help="the quotes in a table are part of its text")
    about = "the values of black and white in a float input, as in --pixels=-1:1 (default: 0:255)"
    add("--pixels", type=_range, default=(0, 255), metavar="LOW:HIGH", help=about)
    add("--rate", type=_positive, metavar="HZ", help="resample sound to this rate")
    add("--no-batch", action="store_true", help="run each example alone, and keep its outputs whole")


def _add_run_options(parser: argparse.ArgumentParser, can_confine: bool = True) -> None:
    _add_input_options(parser)
    parser.add_argument("--threads", type=int, metavar="N", help="default: one for each core")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="give up on a longer run")
    about = "int8 is faster and smaller, with a small error (default: $TFC_PRECISION, or else float32)"
    parser.add_argument("--precision", choices=("float32", "int8"), help=about)
    _add_file_limits(parser, can_confine)


def _add_file_limits(parser: argparse.ArgumentParser, can_confine: bool = True) -> None:
    about = "let the model read and write in this folder (default: it reads its own files, and writes none)"
    parser.add_argument("--files", dest="grants", action="append", metavar="FOLDER", help=about)
    parser.set_defaults(confined=False)
    if can_confine:
        about = "for a model that is not trusted: it follows no link out of its folder, and prints nothing"
        parser.add_argument("--confined", action="store_true", help=about)


def _add_made_up_options(parser: argparse.ArgumentParser, batch: str, others: str) -> None:
    about = f"examples in each run, or a made-up input's open first size (default: {batch})"
    parser.add_argument("--batch", type=_positive, metavar="N", help=about)
    about = f"the whole shape of a made-up input (default: {others} for each other open size)"
    parser.add_argument("--shape", type=_shape, action="append", metavar="NAME=SIZES", help=about)


def _commands() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(prog="pytfc", description="Run and inspect TensorFlow models.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, has_model: bool = True) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if has_model:
            added.add_argument(
                "model", metavar="MODEL", help="a SavedModel, a folder of versions, a frozen or .meta graph"
            )
            added.add_argument(
                "-s", "--signature", metavar="KEY", help="one of the model's signatures or saved functions"
            )
            added.add_argument("--tags", type=_names, metavar="A,B", help="one of the model's graphs")
            for side in "inputs", "outputs":
                about = f"tensors to use as {side}, inside functions too: see `pytfc show --tensors`"
                added.add_argument(f"--{side}", type=_names, action="extend", metavar="A,B", help=about)
        return added

    show = command("show", "describe a model: its tags, signatures, tensor names, ops and size")
    form = show.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--dot", action="store_true", help="print the graph for Graphviz")
    form.add_argument("--tensors", action="store_true", help="list the tensors that the signature computes")
    show.add_argument(
        "--plan",
        action="store_true",
        help="print what the model is compiled to; with --dot, run it once and draw that",
    )
    _add_run_options(show)
    _add_made_up_options(show, "1", "64")
    show.set_defaults(batch=1)
    _add_file_limits(command("check", "tell whether a model would load and run, and if not, why"))

    run = command("run", "run a model on files")
    _add_run_options(run)
    about = "a .json, .jsonl, .csv, .npz or .npy file (default: standard output)"
    run.add_argument("-o", "--output", metavar="OUT", help=about)
    run.add_argument("--output-format", choices=OUTPUT_FORMATS, help="default: by OUT's suffix, or else json")
    run.add_argument("--batch", type=_positive, metavar="N", help="examples in each run (default: 32)")

    bench = command("bench", "time a model, and show its memory and its costliest steps")
    _add_run_options(bench)
    _add_made_up_options(bench, "1", "64")
    bench.set_defaults(batch=1)
    bench.add_argument("--seconds", type=float, default=3, help="how long to measure (default: 3)")
    bench.add_argument("--trace", metavar="FILE", help="write one run as a Chrome trace")
    bench.add_argument("--json", action="store_true", help="print JSON")

    compare = command("compare", "run a model on pytfc and on another libtensorflow, and compare them")
    _add_run_options(compare, can_confine=False)
    _add_made_up_options(compare, "32 examples; 1, 3 and 8", "64, 33 and 96")
    about = "default: the installed TensorFlow's or, for int8, pytfc's own in float32"
    compare.add_argument("--reference", metavar="LIBRARY", help=about)
    about = "the largest difference allowed, over an output's largest magnitude (default: 1e-4; int8: 0.1)"
    compare.add_argument("--tolerance", type=float, help=about)
    about = "how long to time each library on each shape (default: 1)"
    compare.add_argument("--seconds", type=float, default=1, help=about)
    compare.add_argument("--json", action="store_true", help="print JSON")

    serve = command("serve", "be one worker of a cluster, until SIGTERM or Ctrl-C", has_model=False)
    about = "one job's tasks, as in worker=a:2222,b:2222; give it once for each job (default: from TF_CONFIG)"
    serve.add_argument("--cluster", action="append", metavar="JOB=ADDRESSES", help=about)
    serve.add_argument("--job", metavar="NAME", help="this worker's job, if there are several")
    serve.add_argument("--task", type=int, metavar="N", help="this worker's place in its job (default: 0)")
    serve.add_argument("--threads", type=int, metavar="N", help="default: one for each core")
    serve.add_argument("--cpus", type=int, default=1, metavar="N", help="logical devices (default: 1)")
    for part, about in {
        "authority": "the certificate that signs those of all tasks",
        "certificate": "this task's certificate",
        "key": "its private key",
    }.items():
        serve.add_argument(f"--tls-{part}", metavar="PEM", help=f"for mutual TLS: {about}")
    serve.add_argument(
        "--insecure", action="store_true", help="allow plain text on an address that other machines can reach"
    )

    config = command("config", "print what a C program needs to build against the library", has_model=False)
    for flag, about in {
        "libdir": "the folder of the C library",
        "includedir": "the folder of the headers",
        "cflags": "flags for the compiler",
        "libs": "flags for the linker, with the run-time path",
    }.items():
        config.add_argument(f"--{flag}", dest="wanted", action="append_const", const=flag, help=about)

    install = command("install", "copy the C library and its headers into a prefix", has_model=False)
    install.add_argument("--prefix", required=True, metavar="DIR", help="such as /usr/local")
    install.add_argument("--force", action="store_true", help="replace another libtensorflow that is there")

    conform = command("conform", "test a library against TensorFlow's C API", has_model=False)
    conform.add_argument(
        "library", nargs="?", metavar="LIBRARY", help="a shared library (default: pytfc's own)"
    )
    conform.add_argument("-k", default="", metavar="REGEX", help="run only the cases whose name matches")
    conform.add_argument(
        "--stock", action="store_true", help="excuse the cases where TensorFlow is known to differ"
    )
    conform.add_argument("--reference", metavar="OTHER", help="also compare each op with this library's")
    conform.add_argument("--html", metavar="FILE", help="also write the results as a web page")
    conform.add_argument("--junit", metavar="FILE", help="also write the results as JUnit XML")
    return parser, commands.choices


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def main(arguments: Sequence[str] | None = None) -> int:
    parser, commands = _commands()
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or words[0] not in commands:
        parser.parse_args(words)  # Prints the help, the version or the mistake, and exits.
    # A parser with subcommands cannot take files both before and after an option.
    options = commands[words[0]].parse_intermixed_args(words[1:])
    try:
        code: int = importlib.import_module(f"pytfc.cli.{words[0]}").main(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except KeyboardInterrupt:
        return INTERRUPTED
    except (errors.Error, OSError, ValueError, TypeError, MemoryError, ImportError) as error:
        print(f"pytfc: {_reason(error)}", file=sys.stderr)
        return FAILED
    return code
