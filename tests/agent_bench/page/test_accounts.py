import base64
import gzip
import re

from faultstream.agent_bench.page import accounts
from faultstream.agent_bench.page.accounts import Excerpt
from tests.support.agent_pages import markup, page_of, step, text
from tests.support.bench import judged

CALLS = tuple(step(number, fault="hang" if number == 51 else None) for number in range(1, 151))


def unpacked(page):
    bundles = re.findall(r'<template data-runs="[^"]*">([^<]*)', page)
    return "".join(gzip.decompress(base64.b64decode(bundle)).decode() for bundle in bundles)


def test_a_long_run_is_cut_down_to_its_fault():
    assert Excerpt.of(CALLS, 10) == Excerpt(47, CALLS[47:57], 93)
    assert Excerpt.of(CALLS, 150) == Excerpt(0, CALLS, 0)


def test_the_worst_runs_are_plain_and_the_others_are_packed_whole(monkeypatch):
    monkeypatch.setattr(accounts, "PLAIN_CHARACTERS", 1)
    *others, worst = [judged(check, calls=CALLS) for check in ["pass"] * 30 + ["fail"]]
    page = page_of(*others, worst)
    assert re.findall(r'<article [^>]*id="run-(\w+)"', page) == [worst.run_id]
    assert "Without scripts, only the 1 run with" in page
    html = unpacked(page)
    assert [markup(html, f"run-{run.run_id}").count("GET /payments") for run in others] == [150] * 30
    assert len(page) < len(html) / 4


def test_a_full_page_keeps_the_calls_around_each_fault(monkeypatch):
    monkeypatch.setattr(accounts, "PLAIN_CHARACTERS", 1)
    monkeypatch.setattr(accounts, "PACKED_CHARACTERS", 0)
    run = judged(calls=CALLS)
    account = text(unpacked(page_of(run, judged("fail"))), f"run-{run.run_id}")
    assert re.findall(r"(\d+) agent →", account) == [str(number) for number in range(48, 68)]
    assert re.findall(r"leaves out (\d+ \w+) calls", account) == ["47 earlier", "83 later"]
