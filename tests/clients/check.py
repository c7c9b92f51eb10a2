"""Runs lm-evaluation-harness and guidellm against the server. It is too heavy for CI.

    pip install -r tests/clients/requirements.txt
    python tests/clients/check.py [lm-eval] [guidellm]

Prints what each client found, and fails if it is not what the reference gives.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import SMOLLM2, Server

os.environ |= {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_DATASETS_OFFLINE": "1"}
os.environ |= {"GUIDELLM__MAX_WORKER_PROCESSES": "1"}

SCORED_MODEL = "distilbert/distilgpt2"
LOGPROB_TOLERANCE = 1e-3
# The start of a sentence, its right ending, and two wrong ones.
ITEMS = [
    ("The capital of France is", "Paris", "Lisbon", "a spoon"),
    ("Monday, Tuesday, Wednesday,", "Thursday", "Sunday", "March"),
    ("One, two, three, four,", "five", "nine", "twelve"),
    ("The United States of", "America", "Europe", "the Moon"),
    ("She poured a cup of", "coffee", "gravel", "Tuesday"),
    ("Water freezes into", "ice", "steam", "wood"),
    ("The opposite of hot is", "cold", "warm", "loud"),
    ("Bees make", "honey", "milk", "money"),
    ("A triangle has", "three sides", "four sides", "no sides"),
    ("The sun rises in the", "east", "west", "north"),
    ("Thank you very", "much", "many", "most"),
    ("Once upon a", "time", "table", "tide"),
    ("A week has", "seven days", "five days", "ten days"),
    ("The largest planet is", "Jupiter", "Earth", "Mars"),
    ("He unlocked the door with his", "key", "knee", "kite"),
    ("The French word for coffee is", "café", "thé", "crème"),
    ("Cows eat", "grass", "meat", "fish"),
    ("New York", "City", "Village", "Ocean"),
    ("Two plus two equals", "four", "two", "twenty-two"),
    ("A baby cat is called a", "kitten", "puppy", "cat"),
]


def make_tasks():
    """One for each kind of request that the harness makes."""
    import datasets

    rows = datasets.Dataset.from_list([{"start": item[0], "ends": item[1:]} for item in ITEMS])
    common = {
        "custom_dataset": lambda **_: datasets.DatasetDict(test=rows),
        "test_split": "test",
        "doc_to_text": "start",
    }
    kinds = {
        "multiple_choice": {"doc_to_choice": "ends", "doc_to_target": 0},
        "loglikelihood_rolling": {"doc_to_text": "", "doc_to_target": "{{start}} {{ends[0]}}."},
        "generate_until": {
            "doc_to_target": " {{ends[0]}}",
            "generation_kwargs": {"until": [".", ","], "max_gen_toks": 6, "do_sample": False},
        },
    }
    return [common | {"task": kind, "output_type": kind} | rest for kind, rest in kinds.items()]


def flatten(nested):
    if not isinstance(nested, list | tuple):
        return [nested]
    return [leaf for part in nested for leaf in flatten(part)]


def evaluate(back_end, **arguments):
    """The scores by name, and every logprob, greedy flag and text behind them."""
    import lm_eval
    from lm_eval.tasks import TaskManager

    report = lm_eval.simple_evaluate(
        back_end,
        model_args=arguments,
        tasks=make_tasks(),
        task_manager=TaskManager(include_defaults=False),
        batch_size=4,
        device="cpu",
        bootstrap_iters=0,
    )
    scores = {
        f"{task} {name.removesuffix(',none')}": value
        for task, values in report["results"].items()
        for name, value in values.items()
        if name.endswith(",none") and "stderr" not in name
    }
    samples = [sample for task in sorted(report["samples"]) for sample in report["samples"][task]]
    return scores, flatten([sample["resps"] for sample in samples])


def check_lm_eval():
    with Server(SCORED_MODEL, "--dtype", "float32", "--threads", 1) as server:
        url = f"{server.url}/v1/completions"
        scores, answers = evaluate("local-completions", model=SCORED_MODEL, base_url=url)
    hf_scores, hf_answers = evaluate("hf", pretrained=SCORED_MODEL, dtype="float32")
    for name, expected in hf_scores.items():
        print(f"{name}: {scores[name]:.6g}, and {expected:.6g} with hf")
        assert abs(scores[name] - expected) <= 1e-4 * expected
    pairs = list(zip(answers, hf_answers, strict=True))
    errors = [abs(ours - theirs) for ours, theirs in pairs if isinstance(theirs, float)]
    exact = [(ours, theirs) for ours, theirs in pairs if not isinstance(theirs, float)]
    unequal = [(ours, theirs) for ours, theirs in exact if ours != theirs]
    print(f"{len(errors)} log-likelihoods differ by at most {max(errors):.1e}")
    print(f"{len(unequal)} of {len(exact)} texts and greedy flags differ")
    assert max(errors) < LOGPROB_TOLERANCE
    assert not unequal, unequal


def check_guidellm():
    num_requests, num_tokens = 8, 16
    with Server(SMOLLM2, "--threads", 1) as server, tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        options = {
            "--backend": f"kind=openai_http,target={server.url}",
            "--profile": "kind=concurrent,streams=2",
            "--constraint": f"kind=max_requests,count={num_requests}",
            "--data": f"kind=synthetic_text,prompt_tokens=32,output_tokens={num_tokens}",
            "--output": f"kind=json,path={report}",
        }
        command = [sys.executable, "-m", "guidellm", "run", "--disable-console"]
        subprocess.run([*command, *flatten(list(options.items()))], check=True)
        metrics = json.loads(report.read_text())["benchmarks"][0]["metrics"]
    totals = metrics["request_totals"]
    num_counted = metrics["output_token_count"]["successful"]["total_sum"]
    print(f"guidellm: requests {totals}, {num_counted:.0f} output tokens")
    assert totals["successful"] == totals["total"] == num_requests
    assert num_counted == num_requests * num_tokens


if __name__ == "__main__":
    checks = {"lm-eval": check_lm_eval, "guidellm": check_guidellm}
    for name in sys.argv[1:] or checks:
        checks[name]()
