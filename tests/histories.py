"""A long history, made of copies of one real job. Shared by the tests and the benchmark."""

import sqlite3
import time
from contextlib import closing

COPY = """
    WITH RECURSIVE numbers(n) AS (SELECT :first UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :first + :count)
    INSERT INTO jobs SELECT printf('j-%08d', n), json_set(
        json_remove(replace(document, id, printf('j-%08d', n)), '$.job.alerts[1]'),
        '$.job.name', printf('job%d', n % 7), '$.job.owner_uid', :owner,
        '$.job.started_unix_s', :start + n * :gap_s, '$.job.finished_unix_s', :start + n * :gap_s + 1,
        '$.job.alerts[0].id', printf('a-%08d', n), '$.job.alerts[0].raised_unix_s', :start + n * :gap_s,
        '$.job.alerts[0].closed_unix_s', :start + n * :gap_s + 1
    ), series FROM numbers, jobs WHERE id = :model
"""


def add_copies(path, model, count, owner, first=0, days_ago=30, gap_s=10):
    """Each copy has the first of the model's alerts."""
    values = {"model": model, "count": count, "owner": owner, "first": first, "gap_s": gap_s}
    with closing(sqlite3.connect(path, timeout=60)) as database:
        database.execute(COPY, {**values, "start": round(time.time()) - days_ago * 86400})
        database.commit()
