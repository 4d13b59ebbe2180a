openapi: 3.1.0
info:
  title: leakbrake
  version: "1"
  description: >-
    One API, on the Unix socket and on loopback TCP. api.md says who may see what. Field names carry their unit, what is
    not known is null, and clients must tolerate new fields and new values.
servers:
  - url: http://127.0.0.1:9740
security: [{}, {token: []}]

paths:
  /healthz:
    get:
      summary: Whether the guard loop answers
      responses:
        "200":
          description: It does
          content:
            application/json:
              schema:
                type: object
                required: [status, version, dry_run]
                properties: {status: {const: ok}, version: {type: string}, dry_run: {type: boolean}}
  /metrics:
    get:
      summary: Prometheus metrics of the machine and its running jobs
      responses:
        "200": {description: The text format, content: {text/plain: {}}}
        default: &error {$ref: "#/components/responses/Error"}
  /api/v1/machine:
    get:
      summary: The machine's memory and GPUs, and what the daemon can do on it
      responses:
        "200": {description: The machine, content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}}
        default: *error
  /api/v1/overview:
    get:
      summary: The machine, every job in brief and the open alerts, as the dashboard shows them
      responses:
        "200": {description: All of it, content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}}
        default: *error
  /api/v1/events:
    get:
      summary: Server-sent events
      description: >-
        `event` has a job's Event, with `job_id` and `job_name`; `alert` has a Notice; `overview` has an Overview.
        The first two have ids, and `Last-Event-ID` replays the last 256. A comment comes every 10 s. The stream ends
        when its token expires.
      parameters:
        - {name: overview, in: query, schema: {enum: ["1", changes]}, description: "Also send the overview at once and then about every second. With changes, it has only the jobs that differ from the last, and `gone`"}
      responses:
        "200": {description: The stream, content: {text/event-stream: {}}}
        default: *error
  /api/v1/tokens:
    post:
      summary: A token that carries the caller's rights over TCP. Only on the Unix socket
      responses:
        "201":
          description: A private daemon opens its port for this
          content:
            application/json:
              schema:
                type: object
                required: [token, url, expires_unix_s]
                properties: {token: {type: string}, url: {type: string}, expires_unix_s: {type: number}}
        default: *error
  /api/v1/notify/test:
    post:
      summary: Send a test notice to the administrator's receivers. Only for root, on the Unix socket
      responses:
        "200": {description: The machine, content: {application/json: {schema: {$ref: "#/components/schemas/Machine"}}}}
        default: *error
  /api/v1/jobs:
    get:
      summary: Jobs, oldest first, without their events, alerts, members and brakes
      parameters: &paging
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 500}}
        - {name: cursor, in: query, schema: {type: string}, description: The `next` of the page before}
        - {name: since_unix_s, in: query, schema: {type: number}, description: Leaves out what ended before this time}
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Job"}}
                  next: &text {type: [string, "null"]}
                  history_unreadable: &unreadable {type: string, description: "Present if finished jobs are missing, with the cause"}
        default: *error
    post:
      summary: Watch a process with its descendants, or a cgroup. Only on the Unix socket
      requestBody:
        content:
          application/json:
            schema:
              allOf: [{$ref: "#/components/schemas/Settings"}]
              properties: {pid: {type: integer}, cgroup: {type: string}}
      responses:
        "201": &job {description: The job, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: *error
  /api/v1/jobs/{job}:
    parameters: &named [{name: job, in: path, required: true, schema: {type: string}, description: "An id, a name, or a PID in the job"}]
    get:
      summary: One job
      parameters:
        - {name: after, in: query, schema: {type: integer}, description: Wait up to 20 s for another revision than this}
        - {name: overall, in: query, schema: {enum: ["1"]}, description: "Add the figures over its whole life, which a finished job always has"}
      responses: &done {"200": *job, default: *error}
    patch:
      summary: Change a running job's options
      parameters: [{name: careful, in: query, schema: {enum: ["1"]}, description: "Refuse a limit that is near or below what it holds, with 428 and what would happen"}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}}
      responses: *done
    delete:
      summary: Release a job, leave it running, and delete its record
      responses: *done
  /api/v1/jobs/{job}/series:
    parameters: *named
    get:
      summary: The job's samples, with the columns of `leakbrake export`. An empty cell is unknown
      parameters:
        - {name: points, in: query, schema: {type: integer, minimum: 2, maximum: 2048}, description: At most so many rows; each stretch keeps its lowest and highest}
        - {name: from_s, in: query, schema: {type: number}, description: Seconds since the job's start}
        - {name: to_s, in: query, schema: {type: number}}
      responses:
        "200": {description: A table, content: {text/csv: {}}}
        default: *error
  /api/v1/jobs/{job}/pause: {parameters: *named, post: {summary: Hold the job, responses: *done}}
  /api/v1/jobs/{job}/resume: {parameters: *named, post: {summary: Let it go on. 409 while it is at a limit, responses: *done}}
  /api/v1/jobs/{job}/stop: {parameters: *named, post: {summary: "TERM, grace, KILL. It returns at once", responses: *done}}
  /api/v1/jobs/{job}/why: {parameters: *named, post: {summary: Ask the probe. The answer is in the job once probe_asked is false, responses: *done}}
  /api/v1/jobs/{job}/trim:
    parameters: *named
    post:
      summary: Have the job's Python processes give freed heap back
      responses:
        "200":
          description: What went back to the system, or null if no process answered within 8 s
          content:
            application/json:
              schema: {type: object, required: [returned_bytes], properties: {returned_bytes: {type: [integer, "null"]}}}
        default: *error
  /api/v1/jobs/{job}/top:
    parameters: *named
    get:
      summary: What holds the job's memory
      parameters: &moment
        - {name: at, in: query, schema: {enum: [now, peak, end]}, description: "By default now, or the end of a finished job"}
      responses: &top
        "200": {description: The breakdown, content: {application/json: {schema: {$ref: "#/components/schemas/Breakdown"}}}}
        default: *error
    post: {summary: "The same. For now, it first searches the job's variables, for up to 7 s", parameters: *moment, responses: *top}
  /api/v1/jobs/{job}/report:
    parameters: *named
    get:
      summary: The job's page as one file
      responses:
        "200": {description: It needs no daemon, content: {text/html: {}}}
        default: *error
  /api/v1/jobs/{job}/size:
    parameters: *named
    get:
      summary: How much memory the job's command needs
      parameters:
        - {name: steps, in: query, schema: {type: integer}, description: For a run of this many steps}
        - {name: for, in: query, schema: {type: string}, description: Or of this duration}
      responses:
        "200": {description: "Of the host, with each GPU under gpus", content: {application/json: {schema: {$ref: "#/components/schemas/Size"}}}}
        default: *error
  /api/v1/jobs/{job}/sites:
    parameters: *named
    get:
      summary: The job's six largest sites over its life
      responses:
        "200":
          description: Each site has the most that it has held
          content:
            application/json:
              schema:
                type: object
                required: [sites, rows]
                properties:
                  sites: {type: array, items: {$ref: "#/components/schemas/Site"}}
                  rows:
                    description: "At most 120 of: seconds since the start, the footprint in KiB, and the same for each site"
                    type: array
                    items: {type: array, items: {type: [number, "null"]}}
        default: *error
  /api/v1/jobs/{job}/source_lines:
    parameters: *named
    post:
      summary: The text of lines that the job's outcome and breakdowns name. Others are ignored
      requestBody: {content: {application/json: {schema: &lines {type: [object, "null"], additionalProperties: {type: string}, description: "By FILE:LINE"}}}}
      responses:
        "200": {description: All that are kept, content: {application/json: {schema: *lines}}}
        default: *error
  /api/v1/jobs/{job}/symbols:
    parameters: *named
    get:
      summary: Native stacks that have no names yet. Each line is BUILD_ID:PATH, a tab, and return addresses in hexadecimal
      responses: &stacks
        "200": {description: Up to 64, content: {application/json: {schema: {type: object, properties: {stacks: {type: array, items: {type: string}}}}}}}
        default: *error
    post:
      summary: Their frames, by stack, as in a cause's native_frames; or no_recorder, with why a process has none
      requestBody: {content: {application/json: {schema: {type: object, properties: {frames: {type: object}, no_recorder: {type: string}}}}}}
      responses: *stacks
  /api/v1/jobs/{job}/segment: {parameters: *named, post: {summary: "Judge growth afresh from now on, as at each cell of a notebook", responses: *done}}
  /api/v1/jobs/{job}/checkpointed: {parameters: *named, post: {summary: "The exit_code of the owner's checkpoint command or, with by_handler, of the signal's handler", responses: *done}}
  /api/v1/jobs/{job}/exited: {parameters: *named, post: {summary: The exit_code or signal of the job's command, responses: *done}}
  /api/v1/jobs/{job}/step:
    parameters: *named
    post: &step
      summary: Say that a step is done. With no body, it adds one
      requestBody: {content: {application/json: {schema: {type: object, properties: {step: {type: integer}}}}}}
      responses:
        "200":
          description: The count
          content:
            application/json:
              schema: {type: object, required: [id, step], properties: {id: {type: string}, step: {type: integer}}}
        default: *error
  /api/v1/step: {description: For the job that the caller is in, post: *step}
  /api/v1/compare:
    get:
      summary: Two jobs side by side
      parameters:
        - {name: a, in: query, required: true, schema: {type: string}, description: The one before}
        - {name: b, in: query, required: true, schema: {type: string}}
      responses:
        "200": {description: The comparison, content: {application/json: {schema: {$ref: "#/components/schemas/Comparison"}}}}
        default: *error
  /api/v1/usage:
    get:
      summary: Memory over time, of the caller's jobs or, for root, of all
      parameters:
        - {name: by, in: query, schema: {type: string, default: user}, description: "user, name or label:KEY"}
        - {name: since_unix_s, in: query, schema: {type: number}}
      responses:
        "200":
          description: The 1,000 largest groups, and then one for all others
          content:
            application/json:
              schema: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/Usage"}}}}
        default: *error
  /api/v1/alerts:
    get:
      summary: Alerts, oldest first
      parameters: *paging
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Alert"}}
                  next: *text
                  history_unreadable: *unreadable
        default: *error
  /api/v1/alerts/{alert}/mute:
    parameters: &alerted [{name: alert, in: path, required: true, schema: {type: string}}]
    post:
      summary: Send no more notices of this alert. Actions go on
      responses: &muted
        "200": {description: The alert, content: {application/json: {schema: {$ref: "#/components/schemas/Alert"}}}}
        default: *error
  /api/v1/alerts/{alert}/unmute: {parameters: *alerted, post: {summary: Send them again, responses: *muted}}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: From `leakbrake dashboard`}
  responses:
    Error:
      description: >-
        400 bad input, 401 a token is needed or has expired, 403 not yours, 404, 405, 409 the wrong state or an
        ambiguous name, 413, 422 no such process, 429 over a quota, 503 the history cannot be read
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties: {error: {type: object, required: [message], properties: {message: {type: string}}}}
  schemas:
    Settings:
      description: The job options, with _ for -. A plain number is bytes or seconds, and null or "none" lifts a limit
      type: object
      properties:
        name: {type: string}
        labels: &labels {type: object, additionalProperties: {type: string}}
        limit: &amount {type: [string, number, "null"]}
        gpu_limit: *amount
        on_leak: {type: string, description: "alert, throttle, pause or terminate"}
        on_limit: {type: string, description: "terminate, pause, kill, alert or interrupt"}
        grace: *amount
        checkpoint_lead: *amount
        checkpoint_signal: *text
        checkpoint_command: {type: boolean, description: The owner's own process has one and will run it}
        hard_limit: {type: boolean}
        dry_run: {type: boolean}
        no_trim: {type: boolean}
        no_recorder: {type: boolean}
    Job:
      description: A summary has only the required fields. A finished job keeps its last figures
      type: object
      required: [id, parent_id, name, owner_uid, user, state, processes, mem_bytes, peak_bytes, limit_bytes, gpu_bytes,
        verdict, eta_s, summary, evidence, step, elapsed_s, resources, cause, started_unix_s, finished_unix_s, ended_by,
        outcome]
      properties:
        id: {type: string}
        parent_id: *text
        name: {type: string}
        owner_uid: {type: integer}
        user: *text
        state: &state {enum: [running, throttled, paused, ending, finished]}
        processes: {type: integer}
        mem_bytes: &whole {type: [integer, "null"]}
        peak_bytes: *whole
        limit_bytes: *whole
        gpu_bytes: {type: [integer, "null"], description: On all GPUs}
        verdict: &verdict {enum: [starting, steady, growing, leak, runaway], description: Of the most urgent resource}
        eta_s: &figure {type: [number, "null"]}
        summary: {type: string, description: "Continues the job's name: is leaking 2 MiB per step ..."}
        evidence: {type: string}
        step: *whole
        elapsed_s: {type: number}
        resources: {type: array, items: {$ref: "#/components/schemas/Resource"}}
        cause: &cause {oneOf: [{type: "null"}, {$ref: "#/components/schemas/Cause"}]}
        earlier_causes:
          description: Up to 8 that named other lines, oldest first
          type: array
          items: {$ref: "#/components/schemas/Cause"}
        byte_seconds: {type: [integer, "null"], description: Its host memory over its life}
        started_unix_s: {type: number}
        finished_unix_s: *figure
        ended_by: {enum: [leak, limit, reserve, request, gpu_pause, kernel, null], description: null if it ended by itself}
        outcome: &outcome {oneOf: [{type: "null"}, {$ref: "#/components/schemas/Outcome"}]}
        top_at_peak: &breakdown {oneOf: [{type: "null"}, {$ref: "#/components/schemas/Breakdown"}]}
        top_at_end: *breakdown
        source_lines: *lines
        mode: {enum: [run, watch, cgroup, adopted]}
        pid: {type: integer}
        cgroup: *text
        rule: {type: [string, "null"], description: The administrator's rule that adopted it}
        command: {type: array, items: {type: string}}
        labels: *labels
        url: {type: [string, "null"], description: "Its page, if the dashboard needs no token"}
        segment_s: {type: number, description: The elapsed time since which growth is judged}
        held_s: {type: number, description: Time spent paused or throttled}
        judged_s: {type: number, description: "From the warm-up to the last step: the time that overall rates are of"}
        steps_taken: {type: integer}
        step_s: {type: number, description: The mean time of a step in judged_s}
        gpu_unavailable: *text
        gpu_unreleased_bytes: {type: [integer, "null"], description: Of a job that was ended, what did not come back}
        exit_code: *whole
        exit_signal: *whole
        restarts: {type: integer}
        checkpoints: {type: integer}
        survivors: {type: integer, description: Processes that outlived SIGKILL}
        uncounted_bytes: {type: integer, description: "Present once it has been warned of files in /dev/shm that may be its own"}
        settings_stale: {type: boolean, description: "Present while it is only watched, because a change may have been lost in a crash"}
        probe_offered: {type: boolean}
        is_native: {type: boolean, description: It was started with --native}
        has_python: {type: boolean, description: A Python has been seen in it}
        no_recorder: {type: string, description: "Present if a process could not get the recorder, with the reason"}
        probes: {type: integer}
        probe_asked: {type: boolean}
        probe_searching: {type: boolean, description: The probe has begun to look for what holds the memory}
        probe_notes: {type: array, items: {type: string}}
        probe_counters: {type: object, additionalProperties: {type: integer}}
        settings: {$ref: "#/components/schemas/Settings"}
        terms: {type: object, additionalProperties: true, description: The administrator's defaults and maxima when it was registered}
        options:
          description: As in effect
          type: object
          properties:
            on_leak: {type: string}
            on_limit: {type: string}
            grace_s: {type: number}
            checkpoint_signal: *text
            checkpoint_command: {type: boolean}
            checkpoint_lead_s: {type: number}
            hard_limit: {type: boolean}
            dry_run: {type: boolean}
            no_trim: {type: boolean}
            no_recorder: {type: boolean}
        scope:
          description: Its systemd scope, or the reason for its absence
          type: [object, "null"]
          properties: {unit: *text, user_manager: {type: boolean}, absence: *text}
        gate:
          description: Only in what `run` itself writes
          type: object
          properties:
            verdict: {enum: [passed, leaked, too_short, unwatched]}
            finding: {type: string}
            judged_s: {type: [number, "null"], description: Between the warm-up and the last step}
            steps: {type: [integer, "null"], description: In that time}
            growth_bytes: {type: [integer, "null"], description: "Of host memory in that time, by its slope"}
        revision: {type: integer}
        spark: {type: array, items: {type: integer}, description: "Of a finished job, as in the overview"}
        events: {type: array, items: {$ref: "#/components/schemas/Event"}}
        alerts: {type: array, items: {$ref: "#/components/schemas/Alert"}}
        members:
          description: Its 32 largest processes
          type: array
          items:
            type: object
            properties:
              pid: {type: integer}
              parent_pid: {type: integer}
              name: {type: string}
              rank: *whole
              mem_bytes: *whole
              gpu_bytes: *whole
        ranks:
          description: Of a distributed job, each rank on this machine with its workers
          type: array
          items:
            type: object
            properties: {rank: {type: integer}, pid: {type: integer}, mem_bytes: *whole, gpu_bytes: *whole, growth_bytes: *whole}
        leaking_rank: *whole
        run: {type: string, description: The same in all parts of one torchrun on several machines}
        brakes:
          type: object
          properties:
            method: {enum: [cgroup, signals]}
            throttle: *text
            no_throttle_reason: *text
            tracking: {enum: [complete, best_effort]}
            inexact_processes: {type: integer}
    Resource:
      type: object
      required: [kind, device, unit, used, peak, limit, ceiling, verdict, rate_per_s, per_step, eta_s]
      properties:
        kind: &kind {enum: [memory, descriptors, processes, gpu, gpu_allocated]}
        device: *text
        source: {enum: [kernel, driver, framework]}
        unit: {enum: [bytes, count]}
        used: *whole
        peak: *whole
        limit: *whole
        ceiling: {type: [integer, "null"], description: What it holds plus what the machine or GPU can still give}
        verdict: *verdict
        shape: *text
        rate_per_s: *figure
        per_step: *figure
        step_slowdown: {type: [number, "null"], description: 0.3 if steps take 30% longer than they did}
        eta_s: {type: [number, "null"], description: To the nearer of limit and ceiling}
        eta_low_s: *figure
        eta_high_s: *figure
        eta_steps: *whole
        plateau: {type: [integer, "null"], description: In the place of a time left, where growth is levelling off}
        bound: {type: integer, description: "Where the probe has found that it will stop, even if that is beyond its limit"}
        overall_per_s: {type: number, description: "Its growth in the job's judged_s, or 0"}
        overall_per_step: {type: number}
        late_peak: {type: integer, description: In the later half of the job's life}
        summary: {type: string}
        evidence: {type: string}
        unavailable: {type: [string, "null"], description: Why it cannot be read}
    Size:
      type: object
      required: [need_bytes, limit_bytes, is_lower_bound, runs, basis, reason]
      properties:
        need_bytes: *whole
        low_bytes: {type: [integer, "null"], description: "With high_bytes, the range for the basis growth"}
        high_bytes: *whole
        limit_bytes: {type: [integer, "null"], description: What to ask for}
        limit: {type: [string, "null"], description: "The same, as it is typed"}
        is_lower_bound: {type: boolean}
        runs: {type: integer}
        basis: {enum: [peak, growth, plateau]}
        reason: {type: string}
        device: {type: string, description: Only of a GPU}
        job_id: {type: string}
        name: {type: string}
        advice: {type: string, description: As in the last lines of run}
        gpus: {type: array, items: {$ref: "#/components/schemas/Size"}}
    Comparison:
      type: object
      required: [summary, peak_ratio, a, b, sites]
      properties:
        summary: {type: string}
        peak_ratio: {type: [number, "null"], description: b's peak over a's}
        a: &side
          type: object
          properties:
            id: {type: string}
            name: {type: string}
            started_unix_s: *figure
            elapsed_s: *figure
            peak_bytes: *whole
            growth_bytes_per_s: {type: [number, "null"], description: 0 if it did not grow}
            growth_bytes_per_step: *figure
            step_s: *figure
            gpu_peak_bytes: {type: [integer, "null"], description: On its fullest GPU}
            gpu_growth_bytes_per_s: *figure
            gpu_growth_bytes_per_step: *figure
            outcome: *outcome
        b: *side
        sites:
          description: At each one's peak, those that differ most first. Empty unless both were recorded
          type: array
          items:
            type: object
            properties:
              kind: {type: string}
              locations: {type: array, items: {type: object, properties: {file: {type: string}, line: {type: integer}}}}
              library: *text
              function: *text
              source: *text
              a_bytes: {type: integer}
              b_bytes: {type: integer}
    Usage:
      type: object
      required: [key, jobs, used_gib_hours, limit_gib_hours, out_of_memory]
      properties:
        key: {type: [string, "null"], description: null for the jobs without that label}
        jobs: {type: integer}
        used_gib_hours: *figure
        limit_gib_hours: {type: [number, "null"], description: What was asked for}
        gpu_used_gib_hours: *figure
        gpu_limit_gib_hours: *figure
        out_of_memory: {type: integer, description: "Jobs that ran out of memory, or that leakbrake ended for it"}
        peak_share: {type: [number, "null"], description: "Of what was asked for, the share that the jobs' peaks took"}
        asks_too_much: {type: boolean, description: That is under half}
        older_jobs: {type: integer, description: "Of an earlier release, which added up no hours"}
    Cause:
      type: object
      required: [kind, summary, advice, locations]
      properties:
        kind: {type: string}
        summary: {type: string}
        advice: {type: string}
        explained_share: {type: [number, "null"], description: "Of the growth, from 0 to 1"}
        holder: {type: [string, "null"], description: "What keeps the memory, if that was found"}
        library: {type: [string, "null"], description: That allocates it}
        function: {type: [string, "null"], description: "The native one that allocates it, if no Python line leads there"}
        native_frames: &frames
          description: Under --native. The innermost first, without those of allocators and the language's own library
          type: array
          maxItems: 5
          items: {type: object, properties: {function: {type: string}, library: {type: string}, file: {type: [string, "null"]}, line: {type: integer}}}
        taken_unix_s: *figure
        is_past: {type: boolean, description: The growth has stopped since}
        locations:
          description: The line to change, and then where the memory is allocated
          type: array
          maxItems: 3
          items: &location {type: object, properties: {file: {type: string}, line: {type: integer}}}
        sources:
          description: For each location, the lines around it. They are empty if the file could not be read
          type: array
          items: {type: object, properties: {first_line: {type: integer}, lines: {type: array, items: {type: string}}}}
    Outcome:
      description: Null until the job has finished, or its command has exited. A summary has only the required fields
      type: object
      required: [kind, at_unix_s, headline]
      properties:
        kind: {enum: [success, failure, signal, out_of_memory, ended, unknown]}
        at_unix_s: {type: number}
        headline: {type: string, description: "Continues the job's name: ran out of memory"}
        detail: *text
        summary: {type: string, description: The headline and the detail}
        advice: *text
        gpu_verdict: {enum: [leak, huge_request, does_not_fit, fragmentation, neighbour, unknown, null]}
        requested_bytes: {type: [integer, "null"], description: Of the allocation that failed}
        locations: &locations {type: array, maxItems: 3, items: *location}
    Breakdown:
      description: The sites and the unattributed bytes add up to the total. A running job's end is its latest reading
      type: object
      required: [at, total_bytes, unattributed_bytes, sites]
      properties:
        job_id: {type: string}
        at: {enum: [now, peak, end]}
        taken_unix_s: *figure
        grown_s: {type: [number, "null"], description: The time that each site's grown_bytes covers}
        total_bytes: *whole
        unattributed_bytes: *whole
        unrecorded_bytes: {type: [integer, "null"], description: "Of those, what is in processes without the recorder"}
        before_attach_bytes: {type: [integer, "null"], description: "And what can have been there since before --attach"}
        sites: {type: array, items: {$ref: "#/components/schemas/Site"}, description: The largest first}
        holders:
          description: The largest variables, if the job has just been searched
          type: array
          items: {type: object, properties: {name: {type: string}, bytes: {type: integer}}}
        source_lines: *lines
    Site:
      type: object
      required: [bytes, locations, library, holder]
      properties:
        kind: {enum: [live, shared_memory, freed_heap]}
        bytes: {type: integer, description: Resident}
        grown_bytes: *whole
        locations: *locations
        library: *text
        function: *text
        native_frames: *frames
        holder: {type: [string, "null"], description: Null unless a search has found it}
        processes: *whole
    Event:
      type: object
      required: [number, at_unix_s, kind, message]
      properties:
        number: {type: integer}
        at_unix_s: {type: number}
        kind:
          type: string
          description: >-
            leak, runaway, escalate, resolved, cause; the actions alert, checkpoint, throttle, release, interrupt, pause, terminate
            and kill; adopted, set, checkpointed, warning, survivors, kernel_kill, gpu_unreleased, trim,
            allocation_failed, worker_died
        message: {type: string, description: Continues the job's name}
        evidence: {type: string}
        cause: *cause
        reason: {type: string}
        dry_run: {type: boolean}
        mem_bytes: *whole
        resource: *kind
        device: *text
    Alert:
      description: A summary has only the required fields
      type: object
      required: [id, job_id, job_name, kind, level, resource, device, verdict, state, muted, rate_per_s, per_step, eta_s,
        raised_unix_s, closed_unix_s]
      properties:
        id: {type: string}
        job_id: {type: [string, "null"], description: null for the machine's own}
        job_name: *text
        kind: {enum: [leak, runaway, limit, reserve, out_of_memory]}
        level: {enum: [info, warning, urgent, critical], description: It only rises}
        resource: *kind
        device: *text
        verdict: *text
        state: {enum: [open, resolved, ended], description: ended means with its job}
        muted: {type: boolean}
        rate_per_s: *figure
        per_step: *figure
        eta_s: *figure
        raised_unix_s: {type: number}
        closed_unix_s: *figure
        rank: {type: [integer, "null"], description: The one that grows}
        message: {type: string, description: A whole sentence with the job's name}
        outcome: {type: string, description: "Of its job, if it has ended with that"}
        evidence: *text
        cause: *cause
    Notice:
      description: What hooks, webhooks and the event stream get
      type: object
      required: [change, host, text, alert]
      properties:
        change: {enum: [raised, escalated, explained, resolved, ended, died, test]}
        host: {type: string}
        user: *text
        text: {type: string}
        alert: {$ref: "#/components/schemas/Alert"}
    Machine:
      type: object
      required: [host, version, private, dry_run, now_unix_s, memory, gpus]
      properties:
        host: {type: string}
        version: {type: string}
        private: {type: boolean}
        dry_run: {type: boolean}
        now_unix_s: {type: number}
        memory:
          type: object
          properties:
            {total_bytes: *whole, available_bytes: *whole, reserve_bytes: *whole, swap_used_bytes: *whole, swap_free_bytes: *whole}
        gpus:
          type: array
          items:
            type: object
            properties:
              device: {type: string}
              model: *text
              address: *text
              driver: {type: string}
              total_bytes: *whole
              free_bytes: *whole
              utilisation_ratio: *figure
              unavailable: {type: [string, "null"], description: Why total or free is missing}
              unified: {type: boolean, description: It has no memory of its own and takes the machine's}
              processes_unavailable: {type: [string, "null"], description: Why the jobs' memory on it is}
        gpus_unavailable: *text
        jetson: {type: boolean, description: Its GPU is a unified one even if it is not listed}
        gpus_pending: {type: boolean, description: The driver has been asked and has yet to answer}
        nvidia_version: *text
        nvidia_unavailable: *text
        history_unavailable: {type: [string, "null"], description: Why jobs are not being saved}
        config_error: {type: [string, "null"], description: Why the last reload was refused; only for root}
        receivers:
          description: The administrator's; only for root
          type: array
          items:
            type: object
            properties: {label: {type: string}, pending: {type: integer}, failures: {type: integer}, last_failure: *text}
        kernel: {type: object, additionalProperties: true, description: What `leakbrake doctor` reports}
    Overview:
      type: object
      required: [machine, caller, jobs, alerts, finished_omitted]
      properties:
        machine: {$ref: "#/components/schemas/Machine"}
        caller:
          description: null without a token
          type: [object, "null"]
          properties: {uid: {type: integer}, user: *text}
        alerts: {type: array, items: {$ref: "#/components/schemas/Alert"}, description: The open ones}
        finished_omitted: {type: integer, description: "Finished jobs beyond the latest 200, and the caller's latest 200"}
        gone: {type: array, items: {type: string}, description: "In a stream of changes, the ids that have left"}
        jobs:
          description: The verdict, rate and time left are of the most urgent resource, which resource and device name
          type: array
          items:
            type: object
            required: [id, parent_id, name, user, mine, state, verdict, mem_bytes, gpus, spark]
            properties:
              id: {type: string}
              parent_id: {type: [string, "null"], description: A job inside another is counted in both}
              name: {type: string}
              user: {type: string, description: "The name, or else the uid"}
              owner_uid: {type: integer}
              at_limit: {type: boolean}
              dry_run: {type: boolean}
              mine: {type: boolean, description: The caller may see its details and change it}
              labels: *labels
              state: *state
              verdict: *verdict
              resource: *kind
              device: *text
              rate_per_s: *figure
              per_step: *figure
              eta_s: *figure
              mem_bytes: *whole
              peak_bytes: *whole
              limit_bytes: *whole
              gpus: {type: object, additionalProperties: *whole, description: Bytes on each device}
              location: {type: [string, "null"], description: "train.py:57, if the cause is known and the job is the caller's"}
              started_unix_s: {type: number}
              finished_unix_s: *figure
              ended_by: *text
              exit_code: *whole
              outcome: *outcome
              spark: {type: array, items: {type: integer}, description: Up to 32 heights from 0 to 100 over its life; 100 is its peak}
