// Drives the real programs, as tests/harness.py does for the other suites.

import { execFile, spawn } from "node:child_process";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const SOURCE = path.resolve(fileURLToPath(import.meta.url), "../../..");
export const BUILD = path.resolve(process.env.LEAKBRAKE_BUILD ?? `${SOURCE}/build`);
export const HOG = `${BUILD}/tests/jobs/hog`;
export const MIB = 2 ** 20;
export const PATIENCE_MS = 1000 * Number(process.env.LEAKBRAKE_PATIENCE ?? 120);
export const LAUNCH = { executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] };

export const execute = promisify(execFile);

/** Waits for a true value, and returns it. */
export async function until(condition, what) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(50)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`gave up waiting for ${what}`);
}

export function hog(options = "") {
  return [HOG, ...options.split(" ").filter(Boolean)];
}

/** The kernel's letter for a process: T if it is stopped. */
export function processState(pid) {
  try {
    return fs.readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1)[0];
  } catch {
    return "gone";
  }
}

class Child {
  output = "";

  constructor([program, ...words], options) {
    this.process = spawn(program, words, { ...options, stdio: ["ignore", "pipe", "pipe"], detached: true });
    for (const stream of [this.process.stdout, this.process.stderr]) stream.on("data", (text) => (this.output += text));
    this.process.on("close", () => (this.ended = true));
    /** Its exit status, or the name of its signal. */
    this.status = new Promise((resolve) => this.process.on("exit", (code, signal) => resolve(code ?? signal)));
  }

  says(pattern) {
    return until(() => {
      const match = pattern.exec(this.output);
      if (!match && this.ended) throw new Error(`it ended without ${pattern}:\n${this.output}`);
      return match;
    }, pattern);
  }
}

/** A directory, an environment and the processes started in it. All of them end with it. */
export class Site {
  directory = fs.mkdtempSync(`${os.tmpdir()}/lb-`);
  socket = `${this.directory}/socket`;
  children = [];
  port = 0;

  constructor() {
    const inherited = Object.entries(process.env).filter(([name]) => !/^(LEAKBRAKE|SLURM)_/.test(name));
    this.env = {
      ...Object.fromEntries(inherited),
      XDG_RUNTIME_DIR: this.directory,
      XDG_STATE_HOME: `${this.directory}/home`,
      LEAKBRAKE_TEST_SITE: this.directory,
    };
    process.on("exit", this.sweep);
  }

  get url() {
    return `http://127.0.0.1:${this.port}/`;
  }

  write(name, text) {
    const file = path.join(this.directory, name);
    fs.writeFileSync(`${file}.new`, text);
    fs.renameSync(`${file}.new`, file);
    return file;
  }

  start(command, env = {}) {
    this.children.push(new Child(command, { cwd: this.directory, env: { ...this.env, ...env } }));
    return this.children.at(-1);
  }

  /** A second one takes the port and the history of the first. */
  async startDaemon(...flags) {
    const places = ["--socket", this.socket, "--state-dir", `${this.directory}/state`];
    this.daemon = this.start([`${BUILD}/leakbraked`, ...places, "--listen", `127.0.0.1:${this.port}`, ...flags]);
    this.port = Number((await this.daemon.says(/127\.0\.0\.1:(\d+)/))[1]);
    await this.daemon.says(/is ready/);
    this.env.LEAKBRAKE_SOCKET = this.socket;
  }

  async stopDaemon() {
    const { daemon } = this;
    this.daemon = null;
    daemon.process.kill();
    if ((await daemon.status) !== 0) throw new Error(`the daemon failed:\n${daemon.output}`);
  }

  /** `leakbrake run`, once the job is watched. Flags are a string of words, or a list. */
  async run(flags, command, env) {
    const words = Array.isArray(flags) ? flags : flags.split(" ").filter(Boolean);
    const child = this.start([`${BUILD}/leakbrake`, "run", ...words, "--", ...command], env);
    child.id = (await child.says(/watching .* as (j-\w+)/))[1];
    return child;
  }

  async call(...words) {
    return (await execute(`${BUILD}/leakbrake`, words, { cwd: this.directory, env: this.env, maxBuffer: 64 * MIB }))
      .stdout;
  }

  async json(...words) {
    return JSON.parse(await this.call(...words, "--json"));
  }

  /** The address that `leakbrake dashboard` prints, with its token. */
  async link(...job) {
    return (await this.json("dashboard", ...job)).url;
  }

  waitFor(job, condition) {
    return until(async () => {
      const view = await this.json("show", job);
      return condition(view) ? view : sleep(200);
    }, `${condition} of ${job}`);
  }

  /** A call on the Unix socket. */
  api(method, route, body) {
    return new Promise((resolve, reject) => {
      const request = http.request({ socketPath: this.socket, method, path: `/api/v1/${route}` }, async (reply) => {
        const text = Buffer.concat(await reply.toArray()).toString();
        if (reply.statusCode < 300) resolve(JSON.parse(text));
        else reject(new Error(text));
      });
      request.on("error", reject).end(body && JSON.stringify(body));
    });
  }

  /** Puts the NVML double in front of the daemon that starts next. See tests/gpu/nvml_double.c for the script. */
  async installGpus(...script) {
    const env = { ...process.env, PYTHONPATH: `${SOURCE}/tests:${SOURCE}/tests/gpu` };
    const { stdout } = await execute("python3", ["-Bc", "import double; print(double.library(2))"], { env });
    this.write("script", `${script.join("\n")}\n`);
    Object.assign(this.env, { LD_LIBRARY_PATH: stdout.trim(), NVML_DOUBLE: this.directory });
  }

  /** Has the double say that a hog holds this, like "0 compute 100". */
  async holdOnGpu(child, ...uses) {
    this.write(`${(await child.says(/ready (\d+)\n/))[1]}.uses`, `${uses.join("\n")}\n`);
  }

  /** Kills every process that was started from this site, however far it has detached. Returns their number. */
  sweep = () => {
    const mark = `LEAKBRAKE_TEST_SITE=${this.directory}\0`;
    return fs.readdirSync("/proc").filter((pid) => {
      try {
        return (
          /^\d+$/.test(pid) &&
          fs.readFileSync(`/proc/${pid}/environ`).includes(mark) &&
          process.kill(Number(pid), "SIGKILL")
        );
      } catch {
        return false;
      }
    }).length;
  };

  async close() {
    try {
      if (this.daemon) await this.stopDaemon();
    } finally {
      await until(() => this.sweep() === 0, "the site's processes to end");
      process.off("exit", this.sweep);
      fs.rmSync(this.directory, { recursive: true, force: true });
    }
    const broken = this.children.find((child) => /Sanitizer|runtime error/.test(child.output));
    if (broken) throw new Error(broken.output);
  }
}
