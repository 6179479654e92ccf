import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from lmadapt_rescore.formats.data_directory import Recordings
from lmadapt_rescore.formats.html_report import write_html_report
from lmadapt_rescore.metrics import References


class Page(HTMLParser):
    """The text in each kind of element."""

    def __init__(self, path):
        super().__init__()
        self.texts, self.tag = {}, None
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tag = self.texts.setdefault(tag, [])

    def handle_data(self, data):
        if data.strip():
            self.tag.append(data.strip())

    def handle_endtag(self, tag):
        self.tag = []


def as_written(path):
    return path


def as_chromium_shows_it(path):
    """The page that the browser has made of the file, after running whatever it would run."""
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    options = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--dump-dom"]
    options += ["--disable-component-update", "--disable-sync", f"--user-data-dir={path.with_name('profile')}"]
    options += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)  # as root it will not start otherwise
    page = subprocess.run([browser, *options, path.as_uri()], capture_output=True, check=True, timeout=120).stdout
    (shown := path.with_name("shown")).write_bytes(page)
    return shown


@pytest.mark.parametrize("view", [as_written, as_chromium_shows_it])
def test_words_stay_text_and_each_recording_has_its_wer(tmp_path, view):
    before = {"<b>1": ["<unk>", "a", "b", "c"], "u2": ["a"], "v1": ["a", "b"]}
    after = {"<b>1": ["<script>x</script>", "a", "b"], "u2": ["a"], "v1": ["a", "b", "&amp;"]}
    references = References({"<b>1": ["x", "a", "b"], "u2": ["a"], "v1": ["a", "b"], "lost": ["a"]})
    (tmp_path / "utt2spk").write_text("<b>1 <i>\nu2 <i>\nv1 v\n")
    write_html_report(tmp_path / "page.html", before, after, Recordings.from_directory(tmp_path), references)
    texts = Page(view(tmp_path / "page.html")).texts
    assert not {"script", "unk", "b", "i"} & set(texts)
    assert texts["del"][1:] == ["<unk>", "c"] and texts["ins"][1:] == ["<script>x</script>", "&amp;"]
    table = ["<i>|2|1|50.00|25.00", "v|1|1|0.00|50.00", "all others|1|0|100.00|100.00"]
    assert "|".join(texts["td"][:15]) == "|".join(table)

    write_html_report(tmp_path / "page.html", before, after, Recordings({}), None)
    assert Page(tmp_path / "page.html").texts["td"][:3] == ["all utterances", "3", "2"]
