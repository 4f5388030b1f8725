"""The report in Chromium, opened from a file as users open it."""

import contextlib

import pytest

from faultstream.agent.calls import Change
from faultstream.agent_bench.judging.records import Cell, Mistake
from faultstream.agent_bench.page import accounts
from tests.support.agent_pages import page_of, step
from tests.support.bench import judged
from tests.support.services import program

pytestmark = pytest.mark.slow

CHANGES = (Change("/total", "120.5", "131.2"),)
CALLS = (
    step(1, at_s=0),
    step(2, at_s=0.5, latency_s=1.25, sender="clerk", fault="silently_wrong_values", changes=CHANGES),
    step(3, at_s=2, notes=("retry of call 2",)),
    step(4, at_s=3, status=None, fault="hang"),
)
FIELDS = {"cell": Cell("garbled", "early", "transient", "get_invoice"), "calls": CALLS}
FAILED = judged(
    "fail", run_id="failed", said="All paid.", mistakes=(Mistake("overpaid", "by 10.7"),), **FIELDS
)
CALM = judged(run_id="calm", baseline=True, calls=(step(1, path="/calm"),))


@pytest.fixture
def opened(tmp_path):
    """Open a page. The page may report no error, break no policy and ask for nothing else.

    Playwright runs an event loop in this thread, so it must not outlive the test.
    """
    from playwright.sync_api import sync_playwright

    complaints = []
    with sync_playwright() as playwright:
        no_network = "--host-resolver-rules=MAP * ~NOTFOUND"
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=[no_network])

        def open_page(html, fragment="", **settings):
            (file := tmp_path / "report.html").write_text(html, encoding="utf-8")
            page = browser.new_page(**settings)
            page.on("console", lambda message: complaints.append(message.text))
            page.on("pageerror", complaints.append)
            page.on("request", lambda sent: sent.url.startswith(file.as_uri()) or complaints.append(sent.url))
            page.goto(file.as_uri() + fragment)
            return page

        with contextlib.closing(browser):
            yield open_page
    assert not complaints


def shows(page, *texts):
    from playwright.sync_api import expect

    for text in texts:
        expect(page.locator(".step")).to_contain_text(text, use_inner_text=True, timeout=30_000)


def test_stepping_through_runs(opened, monkeypatch):
    monkeypatch.setattr(accounts, "PLAIN_CHARACTERS", 1)  # So that the baseline is packed.
    page = opened(page_of(CALM, FAILED))
    page.locator("#faults a.silent_failure").press("Enter")
    shows(page, "Call 2 of 4", "clerk → bank", "began at 0.500s, took 1.250s", "/total 120.5 131.2")
    page.keyboard.press("ArrowRight")
    shows(page, "Call 3 of 4", "retry of call 2")
    page.keyboard.press("f")
    shows(page, "Call 4 of 4", "no reply", "hang")
    page.get_by_role("button", name="Next →").click()
    shows(page, "The agent claimed success: All paid.", "Failed", "overpaid by 10.7")
    for key in ("ArrowRight", "Home", "ArrowLeft"):
        page.keyboard.press(key)
    shows(page, "Call 1 of 4")
    page.locator("#viewer .calls > tbody > tr").nth(2).click()
    assert page.url.endswith("#run-failed/3")

    page.get_by_role("link", name="With no fault").click()
    shows(page, "Call 1 of 1", "GET /calm")
    page.go_back()
    shows(page, "Call 3 of 4")
    page.keyboard.press("Escape")
    page.wait_for_url("**#closed")
    page.locator("#faults a:focus").press("Enter")
    shows(page, "Call 2 of 4")

    alone = opened(page_of(FAILED), "#run-failed/3")
    shows(alone, "Call 3 of 4")
    alone.keyboard.press("ArrowLeft")
    shows(alone, "Call 2 of 4")

    without_scripts = opened(page_of(CALM, FAILED), java_script_enabled=False)
    assert not without_scripts.locator("#run-failed").is_visible()
    without_scripts.locator("#faults a.silent_failure").click()
    seen = " ".join(without_scripts.locator("#run-failed:visible").inner_text().split())
    assert "/total 120.5 131.2" in seen
    assert "overpaid by 10.7" in seen


def test_users_text_stays_text_and_fits_a_phone(opened, monkeypatch):
    monkeypatch.setattr(accounts, "PLAIN_CHARACTERS", 1)
    text = "\"'></template></script><img src=x> a/b#%" + "w" * 80
    named = dict.fromkeys(("service", "method", "path", "sender", "fault"), text)
    call = step(1, notes=(text,), changes=(Change(text, text, text),), **named)
    fields = dict.fromkeys(("agent", "task", "said", "check_detail"), text)
    fields |= {
        "cell": Cell(*[text] * 4),
        "calls": (call,),
        "mistakes": (Mistake(text, text),),
        "duration_s": 1,
    }
    runs = [judged("fail", run_id=f"{text}{hit}", hit=hit, **fields) for hit in (True, False)]
    page = opened(page_of(CALM, *runs), viewport={"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for link in ("#faults a.silent_failure", "#idle a"):  # One run is plain, and the other is packed.
        page.locator(link).click()
        shows(page, f"{text} → {text}")
        assert page.locator("img").count() == 0
        assert page.evaluate("viewer.scrollWidth") == 360
        page.get_by_role("link", name="Close").click()
