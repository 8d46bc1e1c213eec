"""JUnit XML: a test for each finding, and one for the harness itself."""

from xml.etree import ElementTree

from shapefuzz.reports.results import Results
from shapefuzz.reports.text import describe, printable


def junit_xml(results: Results) -> str:
    suite = ElementTree.Element("testsuite", name="shapefuzz")
    harness = ElementTree.SubElement(suite, "testcase", classname="shapefuzz", name="harness")
    if results.harness_errors:
        error = ElementTree.SubElement(harness, "error", message=f"{len(results.harness_errors)} harness errors")
        error.text = printable(results.harness_errors[0])
    elif results.incomplete:
        ElementTree.SubElement(harness, "error", message=printable("; ".join(results.incomplete)))
    for start in results.starts:
        test = ElementTree.SubElement(suite, "testcase", classname="shapefuzz.from", name=printable(start.name))
        if start in results.still_failing:
            ElementTree.SubElement(test, "failure", message=printable(start.reason))
    for entry in results.entries:
        report = entry.report
        test = ElementTree.SubElement(suite, "testcase", classname=f"shapefuzz.{report.oracle}", name=report.id)
        if entry.status != "fixed":
            message = printable(f"{entry.label}: {report.shown_title}")
            outcome = ElementTree.SubElement(
                test, "failure" if entry.fails(results.fail_on) else "skipped", message=message
            )
            outcome.text = printable(f"{describe(report)}\n\n{results.replay_command(report)}")
    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"
