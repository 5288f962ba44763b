"""Reading the text of a compiled plan."""

MARKS = "merged", "chained", "concurrent", "into"
NO_WORK = {"reshape", "permute", "broadcast", "slice", "buffer", "yield", "guard", "declined"}


def outline(plan):
    """The instructions of a plan that do work, as in "conv{add relu} pool". Views are left out."""
    words = []
    for line in plan.splitlines():
        line = line.partition("  # ")[0].strip()
        name = line.rpartition(" = ")[2].partition(" ")[0]
        if name.startswith("}"):
            words.append(line.replace(" ", ""))
        elif not name.startswith("(") and name not in NO_WORK:
            joins = "".join(f"{join}:" for join in MARKS if f" {join}" in line)
            words.append(joins + name + "{" * line.endswith("{"))
    return " ".join(words).replace("{ ", "{").replace(" }", "}")
