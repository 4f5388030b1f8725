"""The agent report's page, made from judged runs and read back as text."""

import html
import re

from faultstream.agent_bench.judging.rates import summarise
from faultstream.agent_bench.judging.records import JudgedCall
from faultstream.agent_bench.page import render


def page_of(*runs, gate=None):
    return render(runs, summarise(runs), gate)


def step(number, **fields):
    usual = {"service": "bank", "method": "GET", "path": "/payments", "status": 200, "latency_s": 0}
    return JudgedCall(call=number, **usual | fields)


def markup(page, anchor):
    """The HTML of the section or the run with an id, or "" if there is none."""
    found = re.search(rf'(?s)<(section|article)[^>]* id="{re.escape(anchor)}">(.*?)</\1>', page)
    return found[2] if found else ""


def text(page, anchor):
    """What a reader sees of a section or a run, with one space between words."""
    words = html.unescape(re.sub(r"<[^>]*>", " ", markup(page, anchor))).split()
    return " ".join(words)
