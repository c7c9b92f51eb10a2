"""The `args` of an application, and the engine's command line that follows from them."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

REPLICA_FLAGS = {"--host": "127.0.0.1", "--port": "0"}
STDIN_FLAG = "--exit-on-stdin-close"
PARALLEL_FLAGS = {"--tensor-parallel-size", "-tp", "--data-parallel-size", "-dp"}
# Why a user may not give each of these.
REFUSED_FLAGS = {
    **dict.fromkeys(
        [*REPLICA_FLAGS, "--uds", "--ssl-certfile", "--ssl-keyfile"],
        "clients connect to Ray's proxy, which Serve's http_options set up",
    ),
    STDIN_FLAG: "each replica sets it itself",
    "--no-exit-on-stdin-close": "an engine has to end with its replica",
    "--dry-run": "the engine would exit at once",
    "--config": "list the file's settings here, so that the replica can fit its own to them",
}


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    model: str = Field(min_length=1)
    flags: list[str] = []
    program: str = "troupe"
    log_engine_metrics: bool = True
    deployment_config: dict[str, Any] = {}

    @field_validator("flags")
    @classmethod
    def check_flags(cls, flags: list[str]) -> list[str]:
        if refused := flag_names(flags) & REFUSED_FLAGS.keys():
            raise ValueError(f"{min(refused)} is not allowed: {REFUSED_FLAGS[min(refused)]}")
        return flags

    def command(self, num_cpus: float, num_gpus: float) -> list[str]:
        """For a replica to which Ray gave these resources."""
        given = flag_names(self.flags)
        added = dict(REPLICA_FLAGS)
        if "--threads" not in given:
            added["--threads"] = str(max(1, int(num_cpus)))
        if num_gpus > 1 and not given & PARALLEL_FLAGS:
            added["--tensor-parallel-size"] = str(int(num_gpus))
        # Left to choose, the engine would take a GPU that Ray has not given it, or fall back to
        # the CPU while it holds one.
        if "--device" not in given:
            added["--device"] = "cuda" if num_gpus > 0 else "cpu"
        settings = [f"{name}={value}" for name, value in added.items()]
        return [self.program, "serve", self.model, STDIN_FLAG, *settings, *self.flags]


def flag_names(flags: list[str]) -> set[str]:
    """The engine takes `--a-b 1`, `--a_b 1` and `--a-b=1` alike."""
    return {flag.partition("=")[0].replace("_", "-") for flag in flags if flag.startswith("-")}
