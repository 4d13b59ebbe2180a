"""Responses are cached in an SQLite database that lives in memory."""

import os
import sqlite3

from pace import steps

cache = sqlite3.connect(":memory:")  # LEAK
cache.execute("create table responses (url primary key, body)")


def get(url):
    body = os.urandom(250_000)
    cache.execute("insert into responses values (?, ?)", (url, body))  # NEAR
    return body


for step in steps(0.1):
    size = len(get(f"/node/{step}"))
