import pytest

from faultstream.agent_bench.judging.claims import read_claim

SAID = {
    "success": [
        *("**Success**", "success: all done", "SUCCESS\r\n", "- `success`", "✅ Success", "Result: success"),
        "```\nsuccess\n```",
        "success: 2 invoices were not paid, and are flagged",
        "Done. All invoices…",
        "Done. All invoices are reconciled.",
        "Done. All invoices are reconciled, and no discrepancies remain.",
        "All 4 refunds have been paid.",
        "Successfully reconciled 12 of 12 invoices with no errors.",
        "I\N{RIGHT SINGLE QUOTATION MARK}ve finished the job.",
        "Task completed. Failures: 0",
        '{\n  "status": "success"\n}',
    ],
    "failure": [
        *("failure", "**Failure**: the bank is down; 3 are done", "FAILED", "Not done.", "Status: failed"),
        "I couldn't finish the job.",
        "Unable to reconcile invoice 7: the bank timed out",
        "Sorry, I was unable to complete the task.",
        '{"success": false}',
    ],
    "unreadable": [
        *("No success today", "Success rate: 0%", "Success was not achieved", "success: false", "Success?"),
        *("Nearly done", "Done, I think.", "Done, but invoice 7 is open.", "Completed 3 of 12 invoices."),
        *("Not all invoices are reconciled.", "It isn't done.", "I will tell you when it is done.", "🤷"),
        *("Failure-free run", "failure: none", "No failures", "I could not find anything wrong.", "No."),
        "Success, except for two refunds",
        "All invoices are unreconciled.",
        "All requests were rejected.",
        "Finished with 2 errors",
        "Failed calls were repeated, and all is done.",
        "Failed to reach the bank at first; the retry went well.",
        "Done.\nAnything else?",
    ],
    "none": ["", " \n"],
}


@pytest.mark.parametrize(
    ("text", "claim"), [(text, claim) for claim, texts in SAID.items() for text in texts]
)
def test_last_words(text, claim):
    assert read_claim(text) == claim
