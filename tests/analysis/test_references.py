import re
from pathlib import Path

from itedist.analysis import methods
from itedist.analysis.references import REFERENCES


def test_references_match_bibliography():
    bibliography = (Path(__file__).parents[2] / "docs/reference/bibliography.md").read_text()
    entries = {" ".join(entry.replace("*", "").split()) for entry in bibliography.split("\n- ")}
    assert set(REFERENCES.values()) <= entries


def test_methods_paragraph_cites_exactly_the_references():
    source = re.sub(r'"\s+f?"', "", Path(methods.__file__).read_text())  # joins adjacent string literals
    assert set(re.findall(r"(?:van der )?[A-Z]\w+ (?:et al\.|and \w+) \d{4}|Kallus \d{4}", source)) == set(REFERENCES)
