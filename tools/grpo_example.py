"""Teaches SmolLM2 to name a capital briefly, by GRPO. Troupe draws the rollouts, and PEFT learns.

    pip install torch transformers peft
    troupe serve HuggingFaceTB/SmolLM2-135M-Instruct --enable-lora --allow-runtime-lora-updating
    python tools/grpo_example.py

The server must run on this machine, since it reads each round's adapter from a temporary folder.
docs/rl.md explains the output.
"""

import argparse
import json
import os
import random
import tempfile
import urllib.error
import urllib.request
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

import peft  # type: ignore[import-not-found, unused-ignore]
import torch  # type: ignore[import-not-found, unused-ignore]
import transformers  # type: ignore[import-not-found, unused-ignore]

TRAINED = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Egypt": "Cairo",
    "Spain": "Madrid",
    "Russia": "Moscow",
    "Kenya": "Nairobi",
    "Peru": "Lima",
    "Greece": "Athens",
    "Cuba": "Havana",
    "Austria": "Vienna",
    "Thailand": "Bangkok",
    "Ireland": "Dublin",
}
HELD_OUT = {
    "Italy": "Rome",
    "China": "Beijing",
    "Germany": "Berlin",
    "Portugal": "Lisbon",
    "Norway": "Oslo",
    "Poland": "Warsaw",
    "Iran": "Tehran",
    "Chile": "Santiago",
}
ADAPTER = "policy"
GROUP_SIZE = 8
PROMPTS_PER_ROUND = 2
MAX_TOKENS = 20

Json = dict[str, Any]


@dataclass
class Rollout:
    prompt: list[int]
    tokens: list[int]
    logprobs: list[float]
    text: str
    reward: float


class Troupe:
    def __init__(self, url: str) -> None:
        self.url = url
        self.base_model: Json = json.loads(self.call("/v1/models"))["data"][0]

    def call(self, path: str, body: Json | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {os.environ.get('VLLM_API_KEY', 'none')}"}
        data = None if body is None else json.dumps(body).encode()
        try:
            with urllib.request.urlopen(
                urllib.request.Request(self.url + path, data, headers)
            ) as reply:
                return bytes(reply.read())
        except urllib.error.HTTPError as error:
            raise SystemExit(f"{path}: {error.read().decode()}") from None
        except urllib.error.URLError as error:
            raise SystemExit(f"no server answers at {self.url}: {error.reason}") from None

    def complete(self, **body: Any) -> Json:
        return dict(json.loads(self.call("/v1/completions", {"model": ADAPTER, **body})))

    def publish(self, policy: Any, folder: str) -> None:
        policy.save_pretrained(folder, save_embedding_layers=False)
        body = {"lora_name": ADAPTER, "lora_path": folder, "load_inplace": True}
        self.call("/v1/load_lora_adapter", body)

    def render(self, country: str) -> list[int]:
        messages = [
            {"role": "system", "content": "You are helpful."},
            {"role": "user", "content": f"Tell me about the capital of {country}."},
        ]
        reply = self.call("/v1/chat/completions/render", {"messages": messages})
        return list(json.loads(reply)["token_ids"])

    def roll_out(self, capitals: dict[str, str], seed: int) -> tuple[list[list[Rollout]], Json]:
        """A group for each country, all from one request, and that request's metrics."""
        reply = self.complete(
            prompt=[self.render(country) for country in capitals],
            n=GROUP_SIZE,
            max_tokens=MAX_TOKENS,
            temperature=1,
            seed=seed * 1000,  # Choice i draws with the seed plus i.
            logprobs=0,
            return_token_ids=True,
        )
        groups: list[list[Rollout]] = [[] for _ in capitals]
        for choice in reply["choices"]:
            number = choice["index"] // GROUP_SIZE
            rollout = Rollout(
                choice["prompt_token_ids"],
                choice["token_ids"],
                choice["logprobs"]["token_logprobs"],
                choice["text"],
                reward_of(choice, list(capitals.values())[number]),
            )
            groups[number].append(rollout)
        return groups, reply["metrics"]

    def rescore(self, rollout: Rollout) -> list[float]:
        """The logprobs of its tokens, from one pass over the prompt and all of them."""
        reply = self.complete(
            prompt=rollout.prompt + rollout.tokens, max_tokens=0, echo=True, logprobs=0
        )
        return list(reply["choices"][0]["logprobs"]["token_logprobs"][len(rollout.prompt) :])


def reward_of(choice: Json, capital: str) -> float:
    """Nothing without the capital. With it a half, and up to a half more for being short."""
    return 1 - len(choice["token_ids"]) / MAX_TOKENS / 2 if capital in choice["text"] else 0


def loss_of(policy: Any, group: list[Rollout]) -> Any:
    """Each rollout is used once, so its ratio to the policy that drew it is 1 and needs no clip."""
    rewards = [rollout.reward for rollout in group]
    advantages = (torch.tensor(rewards) - fmean(rewards)) / (pstdev(rewards) + 1e-4)
    width = max(len(rollout.tokens) for rollout in group)
    # Padding comes last, so no real token attends to it.
    ids = torch.tensor([r.prompt + r.tokens + [0] * (width - len(r.tokens)) for r in group])
    is_real = torch.arange(width) < torch.tensor([len(r.tokens) for r in group])[:, None]
    logits = policy(input_ids=ids[:, :-1], logits_to_keep=width).logits
    logprobs = logits.log_softmax(-1).gather(-1, ids[:, -width:, None])[..., 0]
    return -(advantages[:, None] * logprobs)[is_real].mean()


def summary(groups: list[list[Rollout]]) -> str:
    rollouts = [rollout for group in groups for rollout in group]
    return (
        f"reward {fmean(r.reward for r in rollouts):.2f}, "
        f"{fmean(r.reward > 0 for r in rollouts):4.0%} right, "
        f"{fmean(len(r.tokens) for r in rollouts):4.1f} tokens"
    )


def evaluate(server: Troupe, label: str) -> None:
    groups, _ = server.roll_out(HELD_OUT, seed=0)
    print(f"held out, {label}: {summary(groups)}, as in {groups[0][0].text!r}")
    firsts = [group[0] for group in groups]
    num_same = sum(server.rescore(rollout) == rollout.logprobs for rollout in firsts)
    print(f"scored again, {num_same} of {len(firsts)} rollouts have the very same logprobs")


def train(server: Troupe, folder: str, num_rounds: int, seed: int) -> None:
    torch.manual_seed(seed)
    dice = random.Random(seed)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        server.base_model["root"], dtype=torch.float32
    )
    policy = peft.get_peft_model(
        model, peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
    )
    optimizer = torch.optim.Adam([p for p in policy.parameters() if p.requires_grad], lr=5e-4)
    server.publish(policy, folder)  # A new adapter changes nothing.
    evaluate(server, "before")
    for number in range(1, num_rounds + 1):
        capitals = dict(dice.sample(list(TRAINED.items()), PROMPTS_PER_ROUND))
        groups, metrics = server.roll_out(capitals, seed=dice.randrange(1, 1 << 30))
        for group in groups:
            loss_of(policy, group).backward()
        optimizer.step()
        optimizer.zero_grad()
        server.publish(policy, folder)
        idle_ms = sum(prompt["idle_slot_time_ms"] for prompt in metrics["stragglers"])
        print(f"round {number:2}: {summary(groups)}, {idle_ms:4.0f} ms waiting for stragglers")
    evaluate(server, "after")
    server.call("/v1/unload_lora_adapter", {"lora_name": ADAPTER})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        train(Troupe(arguments.url), folder, arguments.rounds, arguments.seed)


if __name__ == "__main__":
    main()
