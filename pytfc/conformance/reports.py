"""The results of a run of the kit, as text, JUnit XML and HTML."""

import collections
import html
import re
import shlex
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from pytfc.conformance.runner import Result

HARMLESS = ("passed", "skipped", "excused")
# For JUnit, a failure is a wrong answer, and an error is no answer.
_JUNIT_TAGS = {"failed": "failure", "skipped": "skipped", "excused": "skipped"}
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem;
       overflow-wrap: break-word }
table { border-collapse: collapse }
th, td { padding: .2rem .8rem; border-bottom: 1px solid #8884; text-align: right }
th:first-child { text-align: left } .bad { color: #d22; font-weight: 600 }
pre { white-space: pre-wrap; background: #8882; padding: .6rem } summary { cursor: pointer }
"""


def _style(outcome: str) -> str:
    return "" if outcome in HARMLESS else " class=bad"


def _counted(results: Iterable[Result]) -> str:
    counts = collections.Counter(result.outcome for result in results)
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())


class Report:
    def __init__(self, library: str, more_options: Sequence[str]) -> None:
        self.results: dict[str, Result] = {}
        self._library = library
        self._command = ["pytfc", "conform", library, *more_options]

    @property
    def passed(self) -> bool:
        return all(result.outcome in HARMLESS for result in self.results.values())

    def _by_topic(self) -> dict[str, list[Result]]:
        topics = collections.defaultdict(list)
        for name, result in self.results.items():
            topics[name.partition(".")[0]].append(result)
        return topics

    def _explained(self, name: str) -> str:
        command = shlex.join([*self._command, "-k", f"^{re.escape(name)}$"])
        return _NOT_IN_XML.sub("\ufffd", f"{self.results[name]}\nTo repeat: {command}")

    def summary(self) -> str:
        missing = {r.detail.split()[-1] for r in self.results.values() if r.outcome == "missing"}
        lines = [f"Not exported: {' '.join(sorted(missing))}"] if missing else []
        if len(topics := self._by_topic()) > 1:
            lines += [f"  {topic:14}{_counted(results)}" for topic, results in topics.items()]
        return "\n".join([*lines, _counted(self.results.values())])

    def junit(self) -> bytes:
        suite = ElementTree.Element("testsuite", name=self._library, tests=str(len(self.results)))
        for name, result in self.results.items():
            topic, _, rest = name.partition(".")
            case = ElementTree.SubElement(
                suite, "testcase", classname=topic, name=rest, time=f"{result.seconds:.3f}"
            )
            if result.outcome != "passed":
                tag = _JUNIT_TAGS.get(result.outcome, "error")
                ElementTree.SubElement(case, tag, message=result.outcome).text = self._explained(name)
        for attribute, tag in ("failures", "failure"), ("errors", "error"), ("skipped", "skipped"):
            suite.set(attribute, str(len(list(suite.iter(tag)))))
        return _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(suite, "unicode")).encode()

    def _details(self, name: str) -> str:
        outcome = self.results[name].outcome
        title = f"<summary{_style(outcome)}>{html.escape(name)}: {outcome}</summary>"
        return f"<details>{title}<pre>{html.escape(self._explained(name))}</pre></details>"

    def html(self) -> bytes:
        outcomes = sorted(
            {result.outcome for result in self.results.values()}, key=lambda o: (o != "passed", o)
        )
        rows = ["<tr><th>Topic" + "".join(f"<th>{outcome}" for outcome in outcomes)]
        for topic, results in self._by_topic().items():
            counts = collections.Counter(result.outcome for result in results)
            cells = (f"<td{_style(o)}>{counts[o] or ''}" for o in outcomes)
            rows.append(f"<tr><th>{html.escape(topic)}{''.join(cells)}")
        unpassed = [name for name, result in self.results.items() if result.outcome != "passed"]
        details = [
            self._details(name)
            for name in sorted(unpassed, key=lambda n: self.results[n].outcome in HARMLESS)
        ]
        lines = [
            '<!DOCTYPE html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>Conformance report</title><style>{_STYLE}</style>",
            f"<h1>Conformance to TensorFlow's C API</h1><p><code>{html.escape(self._library)}</code>",
            f"<p>{_counted(self.results.values())}<table>{''.join(rows)}</table>",
            *(["<h2>Cases that did not pass</h2>", *details] if details else []),
        ]
        return "\n".join(lines).encode(errors="replace")
