"""The bank's handler in Python, for a queue without a procedure. It needs psycopg, and no Parley library.

As a Lambda function its entry point is bank.lambda_handler. As a worker that pulls: DSN=... PARLEY_URL=... python3 bank.py
"""

import functools
import json
import os
import sys
import time
import urllib.error
import urllib.request
from decimal import Decimal
from typing import Any

import psycopg

Json = dict[str, Any]


def without_content(message: Json) -> Json:
    """parley.take and parley.answer read none of these, and jsonb cannot hold a NUL in them."""
    return {name: value for name, value in message.items() if name not in ("text", "json", "base64", "headers", "error")}


def value_of(db: Any, query: str, *arguments: object) -> Any:
    return db.execute(query, arguments).fetchone()[0]


def handle(db: Any, batch: Json) -> Json:
    """Returns the answer only once the transaction has committed."""
    envelopes = [without_content(message) for message in batch["messages"]]
    with db.transaction():
        for message, envelope in zip(batch["messages"], envelopes):
            if value_of(db, "SELECT parley.take(%s)", json.dumps(envelope)):
                take_payment(db, message)
        answer: Json = value_of(db, "SELECT parley.answer(%s)", json.dumps(batch | {"messages": envelopes, "state": None}))
    return answer


def take_payment(db: Any, message: Json) -> None:
    body = message.get("json", {})
    if message["type"] == "Charge":
        charged = value_of(db, "SELECT charge(%s, %s, %s)", body["order"], body["account"], Decimal(str(body["amount"])))
        db.execute("SELECT parley.reply('', %s)", ["Charged" if charged else "Declined"])
    elif message["type"] == "Refund":
        db.execute("SELECT refund(%s)", [body["order"]])
    else:
        db.execute("SELECT parley.end_dialog()")


@functools.cache
def connection() -> Any:
    return psycopg.connect(os.environ["DSN"], autocommit=True)


def lambda_handler(batch: Json, context: object = None) -> Json:
    try:
        return handle(connection(), batch)
    except psycopg.OperationalError as error:  # an outage or a deadlock, which should spend no attempt
        print(error, file=sys.stderr)
        connection.cache_clear()
        return {"retry_after_seconds": 1}


def call(path: str, request: Json) -> Json:
    url = os.environ.get("PARLEY_URL") or "http://127.0.0.1:4022"
    posted = urllib.request.Request(url + path, json.dumps(request).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(posted) as response:
        answer: Json = json.load(response)
    return answer


def work() -> None:
    batch = call("/v1/receive", {"queue": "payments", "wait_seconds": 20, "narrow": True})
    if "lease" not in batch:
        return
    try:
        answer = lambda_handler(batch)
    except Exception as error:  # the text becomes the group's cause
        call("/v1/rollback", {"lease": batch["lease"], "reason": repr(error), "retry_after_seconds": 1})
        return
    if "retry_after_seconds" in answer:
        call("/v1/rollback", {"lease": batch["lease"], "postpone": True} | answer)
    else:
        call("/v1/commit", {"lease": batch["lease"]} | answer)


if __name__ == "__main__":
    while True:
        try:
            work()
        except urllib.error.HTTPError as refusal:  # after a lost lease, the group's next reader answers with the same ops
            print(refusal.read().decode(), file=sys.stderr)
            time.sleep(0 if refusal.code == 409 else 1)
        except OSError as outage:
            print(outage, file=sys.stderr)
            time.sleep(1)
