"""Which numbers of a text are made wrong, and that they keep their format."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultstream.agent.edits import differences, halve_batch, rename_keys
from tests.agent.edits.calls import befores, wrong

# The numbers that must change are between ~ signs.
TEXTS = [
    "The total is $~1,204.50~, and ~3~ left.",
    "Summe: ~1.234,56~ €, davon ~12,5~ % Steuer; ~1 234,56~ € ou CHF ~1'234.50~",
    "₹~12,34,567~ or USD~120.50~ or ~-4.5~°C or ~.75~ or ~12~kg or ~3~x or ~4.5~/5 or ~1.5~e-3",
    "Invoice 7 (INV-2041, #12, No. 5) of 2027-01-03 14:30:05 totals ~120~ cents",
    "Order 50001 is waiting: ~12~ units of product 401",
    "Invoices 7, 8 and 9 are due. Order 7, ~3~ items. Please order ~3~ more. Open orders: ~12~",
    "Sent on March 3, 2027, on 3 March 2027, on 03/04/2027, at 5 pm, in 2026 and in Q3 2026. ~2000~ sold",
    "Version 1.2, v2.0.1, Python 3.11, 10.0.0.1:8080, 3rd try, sha 3f2a9c1, ~8~ GB",
    "See https://shop.example/items/12?page=3 or /v1/items/4 or ada42@example.com for ~2~ days",
    "Call +1 555 123 4567, (555) 123-4567, 555-123-4567 or 020 7946 0958 within ~30~ minutes",
    "Card 4111 1111 1111 1111, ending in 4242, account 12345678, balance ~12345678~",
    "1. Tea costs ~4.50~\n2) Milk [1] costs ~2~\n## 2.1 Prices",
    "Page 2 of 5 (HTTP 200, took 12 ms). The price is ~30~",
    "page=2 limit=20 total=45 user_id=9 qty=~4~",
    "The Boeing 747 at 221 Baker Street, gate 12, seats ~416~",
    "| id | Item | Price | Year |\n|-|-|-:|-|\n| 7 | Tea | $~4.50~ | 2026 |\n| 8 | Milk | ~12~ | 2025 |",
    "| Field | Value |\n|---|---|\n| Order | 7 |\n| Total | ~120~ |",
    'order_id,qty,cents,note\n7,~120~,~450~,"~1,204.50~ due"\n8,~3~,~100~,',
    "sku;Preis\n1001;~4,50~\n",
    '<?xml version="1.0"?><item id="3" rate="~1.08~"><id>7</id><total>~120.50~</total></item>',
    '<h1>Stock</h1><img width="100"><style>p {top: 4px}</style><p>&#36;~12~ for <b>~3~</b></p>',
    "<table><tr><th>ID</th><th>Qty</th></tr><tr><td>7</td><td>~12~</td></tr></table>",
    "Invoice(id=7, total=Decimal('~120.50~'), lines=[~120~,~450~], day=datetime.date(2027, 1, 3))",
    "{'items': [{'id': 7, 'qty': ~12~}], 'total': 45, 'page': 1}",
    "价格是~120~元, 2027年1月3日",
    "~42~",
    "   id  qty  price\n0   7    ~3~    ~4.5~\n1   8    ~9~    ~2.5~",
    "Showing 1-10 of 45. 1 USD = ~0.92~ EUR. Population: ~67,390,000~ (2020), in Albany, NY 12207",
    "Stock of this item: ~40~. Revenue last year: ~5000~. Payment 7001 came. Refund: ~250~. Year: 2026",
    "Tea ~4~\nMilk ~12~\nIt is ~18~ degrees at ~60~ mph, ~5~ per order",
    "It is ~-3.5~C, at most ~41~F, at ~1013~hPa, in seat 12C. The cap is $~2.9~T",
    "Transaction 5512 for reservation 88 was processed in 0.52s: ~3~ nights",
    "The logo iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYA+12+fFcSJ/kQ+7= weighs ~68~ bytes",
    "Rechnung Nr. 2041, pedido 1042, n° 77, 订单号12345: ~45,90~ €",
    "Le 5 mars 2024, el 5 de marzo de 2024, 5 марта 2024: ~14~ jours, ~3~ orders 2024",
    "# Report 2024\nBuilt in 1889, ~330~ m tall [1]\nThe 2023 total is ~2012~. We sold ~1999~ cups",
    "-rw-r--r-- bob ~4096~ Jan  5 10:22 a.txt\ndrwxr-xr-x bob ~512~ Mar 12  2023 src",
    "From 10 to 11 am, db.example:5432 gave error 503 for ~30~ minutes",
    " id | salary\n----+-------\n  1 |  ~52000~\n(1 row)\n1 row in set (0.02 sec)",
    "[(1, 'Ada', ~52000~), (2, 'Bob', Decimal('~48000.50~'))]",
]


@pytest.mark.parametrize("marked", TEXTS)
def test_amounts_change_and_nothing_else_does(marked):
    pieces = marked.split("~")
    edited, changes = wrong("".join(pieces))
    assert [change.before for change in changes] == pieces[1::2]
    pieces[1::2] = [change.after for change in changes]
    assert edited == "".join(pieces) != marked.replace("~", "")


@pytest.mark.parametrize(
    "number", ["5,204.50", "5.234,56", "5 234,56", "5'234.50", "52,34,567", "5,234,567", "52.50", "-52,5"]
)
def test_a_number_keeps_its_format(number):
    edited, _ = wrong(f"Pay {number} €")
    assert re.sub(r"\d", "0", edited) == re.sub(r"\d", "0", f"Pay {number} €")
    assert number not in edited


@pytest.mark.parametrize(
    ("text", "field", "expected"),
    [
        ("total: 12, tax: 3", "total", ["12"]),
        ("The total for invoice 7 is $120 and the tax is $9", "total", ["120"]),
        ("Total for 3 items is $12", "total", ["12"]),
        ("Unit Price: $4, 3 left", "unit_price", ["4"]),
        ("Unit Price: $4, 3 left", "left", ["3"]),
        ("Invoice 7 totals $120", "invoice", ["7"]),
        ("Invoice 7 totals $120", "result", ["120"]),
        ("name,qty,price\ntea,3,4.50", "qty", ["3"]),
        ("<a><qty>3</qty><price>3</price></a>", "price", ["3"]),
        ("Paid: yes\nOpen: no", "paid", ["yes"]),
        ("total: 12", "price", []),
    ],
)
def test_fields_select_in_text(text, field, expected):
    assert befores(wrong(text, fields=(field,))) == expected


PIECES = st.sampled_from(
    [*"019.,-:|\n \"'{}[]<>$%\\", "total", "<td>", "<th>", "<tr>", '{"a":', "\ud800", "٣"]
)


@given(text=st.lists(PIECES, max_size=30).map("".join))
def test_any_text_differs_exactly_when_a_change_is_reported(text):
    for edited, changes in (
        wrong(text),
        wrong(text, mode="garble"),
        rename_keys(text, {}),
        halve_batch(text, ()),
    ):
        assert (edited != text) == bool(changes)
        assert changes or not differences(text, edited)
