// Jobs for the tests, the benchmark and the screenshots.

import { execute, MIB } from "./site.js";

/** A Python job that reports steps, and keeps about 4 MiB a second on line 12 once the file "leak" exists. */
export function trainer(site, { name = "train.py", comment = "for the report" } = {}) {
  const source = `import itertools, os, socket, time

channel = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
channel.setblocking(False)
history = []
for step in itertools.count(1):
    time.sleep(0.05)
    try: channel.sendto(b"1 step %d" % step, os.environ["LEAKBRAKE_STEP_SOCKET"])
    except OSError: pass
    if not os.path.exists("leak"):
        continue
    history.append(os.urandom(200_000))  # ${comment}
`;
  return ["python3", site.write(name, source)];
}

const MONTH_S = 30 * 86400;
const MOST_ROWS = 2048;

const BACKDATE = `
import json, sqlite3, sys
database, job, seconds, series = sys.argv[1:]
with sqlite3.connect(database) as store:
    document = json.loads(store.execute("SELECT document FROM jobs WHERE id = ?", [job]).fetchone()[0])
    document["job"]["started_unix_s"] -= float(seconds)
    store.execute("UPDATE jobs SET document = ?, series = ? WHERE id = ?", [json.dumps(document), open(series).read(), job])
`;

/**
 * Gives a running job a month of made-up history that ends at the `mib` that it holds, by rewriting its record in the store
 * between two daemons. The series is as long as the daemon ever keeps.
 */
export async function makeMonthOld(site, id, mib) {
  await site.waitFor(id, (job) => job.mem_bytes >= mib * MIB);
  const rows = Array.from({ length: MOST_ROWS }, (_, index) => {
    const share = index / MOST_ROWS;
    const t = share * MONTH_S;
    const kib = 1024 * mib * (0.3 + 0.7 * share - 0.04 * Math.abs(Math.sin(index / 21)) - 0.01 * (index % 2));
    return [t, kib, 0, 0, 0, 1, 3, 0.9 * t, index, t * (2 - 0.3 * share), 0].map(Math.round).join(",");
  });
  const header = "t,mem_kb,workers_kb,shmem_kb,swap_kb,procs,fds,cpu_s,minflt,step,held_s";
  const series = site.write("month.csv", `${header}\n${rows.join("\n")}\n`);
  await site.stopDaemon();
  await execute("python3", ["-c", BACKDATE, `${site.directory}/state/jobs.db`, id, String(MONTH_S), series]);
  await site.startDaemon();
}
