#!/usr/bin/env python3
"""Compares the results of the example `nexmark_tables` with DuckDB's, on seeded data.

    pip install duckdb
    cargo build --release --example nexmark_tables
    bench/tables/nexmark.py target/release/examples/nexmark_tables [BIDS]
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

WINNERS = """WITH won AS (
    SELECT a.id, a.seller, a.category, b.price, b.id AS bid, b.time FROM auction a JOIN bid b
    ON b.auction = a.id AND b.time BETWEEN a.time AND a.expires
    QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.time, b.id) = 1)"""
QUERIES = {
    "3": """SELECT a.id, [name, city, state] FROM auction a JOIN person p ON a.seller = p.id
            WHERE category = 10 AND state IN ('OR', 'ID', 'CA')""",
    "4": WINNERS + "SELECT category, sum(price)::double / count(*) FROM won GROUP BY category",
    "6": WINNERS + """SELECT seller, sum(price)::double / count(*) FROM (SELECT * FROM won
            QUALIFY row_number() OVER (PARTITION BY seller ORDER BY time DESC, bid DESC) <= 10) GROUP BY seller""",
    "9": WINNERS + "SELECT id, [price, bid] FROM won",
    "19": "SELECT auction, list([price, id] ORDER BY price DESC, id DESC)[:10] FROM bid GROUP BY auction",
    "20": "SELECT b.id, [price, a.id, seller] FROM bid b JOIN auction a ON b.auction = a.id WHERE category = 10",
}


def generate(folder, bids):
    """As in Nexmark, there are 3 auctions and 46 bids to a person, and most refer to recent ones, or to one yet to come."""
    dice, rows = random.Random(23), {"person": [], "auction": [], "bid": []}
    recent = lambda kind: max(0, len(rows[kind]) + 2 - int(dice.expovariate(1 / 40)))
    for event in range(bids * 50 // 46):
        kind = "person" if event % 50 == 0 else "auction" if event % 50 < 4 else "bid"
        row = {"id": len(rows[kind]), "time": 1_700_000_000_000 + event // 3}
        if kind == "person":
            row |= {"name": f"p{event}", "city": f"c{event % 7}", "state": dice.choice(["OR", "ID", "CA", "WA", "WY"])}
        elif kind == "auction":
            seller = recent("person") if dice.random() < 0.5 else 0
            row |= {"seller": seller, "category": dice.randrange(10, 15), "expires": row["time"] + dice.randrange(600)}
        else:
            row |= {"auction": recent("auction"), "price": dice.randrange(1, 300)}
        rows[kind].append(row)
    for kind, own in rows.items():
        (folder / f"{kind}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in own))
        duckdb.read_json(str(folder / f"{kind}.jsonl")).create(kind)


def final_table(lines):
    table = {}
    for line in lines:
        (change,) = json.loads(line).values()
        assert table.pop(change["key"], None) == change.get("old"), line
        if "new" in change:
            table[change["key"]] = change["new"]
    return table


def main():
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder), int(sys.argv[2]) if len(sys.argv) > 2 else 50_000)
        for number, query in QUERIES.items():
            expected = dict(duckdb.sql(query).fetchall())
            for workers in ("1", "3"):
                command = [sys.argv[1], "--query", number, "--input", folder, "--parallelism", workers]
                found = final_table(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines())
                if found != expected or not expected:
                    sys.exit(f"q{number} differs from DuckDB on {workers} workers")
            print(f"q{number} agrees in {len(expected)} rows")


main()
