"""The tools for background and detached jobs."""

from typing import Any

from ptc_ssh.tools.builtin.bash import paragraphs, with_patience
from ptc_ssh.tools.escalation import SANDBOX_FACTS, denial_note
from ptc_ssh.tools.host_tool import HostTool
from ptc_ssh.tools.schema import array, boolean, choice, integer, nonblank, nullable, number, record, string

_SHOWN_LABEL = 200

_JOB = record(
    {
        "id": string(),
        "kind": choice("bash", "send"),
        "label": string(),
        "status": choice(
            "running", "stopping", "completed", "killed", "failed", description="A non-zero exit is also completed."
        ),
        "detached": boolean(),
        "startedAt": integer(),
        "outputBytes": integer(),
    },
    {
        "detail": string(),
        "exitCode": nullable(integer()),
        "signal": nullable(string()),
        "finishedAt": integer(),
        "cwd": string(),
        "lostBytes": integer("Output that the host's disk had no room for."),
    },
    title="Job",
)


def _state(job: dict[str, Any]) -> str:
    return f"{job['id']} {job['status']}" + (f", {job['detail']}" if "detail" in job else "")


def _render_output(args: dict[str, Any], value: dict[str, Any]) -> str:
    job, skipped = value["job"], value.get("skippedBytes")
    if "offset" in args:
        remedy = "the log no longer holds them"
    else:
        remedy = "pass offset to read them" + (f", or search {value['logPath']}" if "logPath" in value else "")
    return paragraphs(
        skipped and f"[{skipped:,} bytes from offset {value['offset'] - skipped} are skipped; {remedy}]",
        value["text"] or "(no new output)",
        denial_note(value.get("sandbox")),
        job.get("lostBytes") and f"[{job['lostBytes']:,} bytes of output were lost: the host's disk was full]",
        f"[more from offset {value['nextOffset']}]" if value["nextOffset"] < job["outputBytes"] else None,
        f"[{_state(job)}]",
    )


def _render_list(args: dict[str, Any], jobs: list[dict[str, Any]]) -> str:
    lines = (f"{_state(job)}{' (detached)' * job['detached']}: {' '.join(job['label'].split())}" for job in jobs)
    return "\n".join(line[:_SHOWN_LABEL] for line in lines) or "(no jobs)"


def _render_kill(args: dict[str, Any], value: dict[str, Any]) -> str:
    if value["outcome"] == "already-finished":
        return f"Already finished: {_state(value['job'])}"
    return f"Asked {value['job']['id']} to stop; job_output with wait confirms it."


TOOLS = (
    HostTool(
        name="job_output",
        description="Get a job's status and the output that you have not read yet, stdout and stderr together.",
        input_schema=record(
            {"job_id": nonblank()},
            {
                "wait": boolean("First wait for the job to end. If the time runs out, it keeps running."),
                "timeout_ms": number("How long to wait. Default 30000.", minimum=0),
                "offset": integer("Read onward from this byte of the output instead.", minimum=0, maximum=2**53),
            },
        ),
        output_schema=record(
            {"text": string(), "job": _JOB, "offset": integer("Where text starts."), "nextOffset": integer()},
            {
                "skippedBytes": integer("Output before text that was too long to return."),
                "logPath": string(),
                "sandbox": SANDBOX_FACTS,
            },
        ),
        op="jobs.ops.job_output",
        params=with_patience,
        render=_render_output,
        parallel=True,
        read_only=True,
    ),
    HostTool(
        name="job_list",
        description="List this session's jobs and the workspace's detached jobs, finished ones included.",
        input_schema=record({}),
        output_schema=array(_JOB),
        op="jobs.ops.job_list",
        render=_render_list,
        parallel=True,
        read_only=True,
    ),
    HostTool(
        name="job_kill",
        description="Ask a job and all that it started to stop. Returns at once.",
        input_schema=record({"job_id": nonblank()}, {"reason": string("For the user and the log.")}),
        output_schema=record({"outcome": choice("cancellation-requested", "already-finished"), "job": _JOB}),
        op="jobs.ops.job_kill",
        render=_render_kill,
    ),
)
