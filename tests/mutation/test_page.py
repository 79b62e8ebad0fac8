from html.parser import HTMLParser

from mutation.faults import Absent, Catalogue, Fault
from mutation.judge import Result
from mutation.page import render_page
from mutation.verdict import Verdict

HOSTILE = '"><script src=//a>&lt;'


class Reader(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def page(word, source):
    fates = [(1, "killed"), (2, "killed"), (2, "survived")]
    results = [Result(word, "mutmut", word, line, word, fate, word, word, 1) for line, fate in fates]
    counts = {"shard": (1, 1), "made": 3, "controls": 0, "seconds": 1}
    verdict = Verdict(fingerprint="", only=[], problems=[word], results=results, **counts)
    fault = Fault(**dict.fromkeys(Fault.model_fields, word))
    return Reader(
        render_page(
            verdict, {word: source}, Catalogue(fault=[fault], absent=[Absent(name=word, reason=word)])
        )
    )


def test_each_line_shows_its_score_and_one_with_a_survivor_stands_open():
    reader = page("a.py", "first\nsecond\nthird")
    lines = {
        attributes["id"]: "open" in attributes
        for tag, attributes in reader.tags
        if tag == "details" and attributes
    }
    assert lines == {"a.py:1": False, "a.py:2": True}
    assert all(part in reader.text for part in ("1/1first", "1/2second", "3third", "FAILED: 2/3"))


def test_source_and_names_stay_text_and_nothing_is_fetched():
    plain, hostile = page("word", "word\nword"), page(HOSTILE, f"{HOSTILE}\n{HOSTILE}")
    assert [tag for tag, _ in hostile.tags] == [tag for tag, _ in plain.tags]
    assert hostile.text == plain.text.replace("word", HOSTILE)
    assert all(
        "src" not in attributes and attributes.get("href", "#")[0] == "#" for _, attributes in hostile.tags
    )
