"""Measures structured output on the real-world schemas of JSONSchemaBench.

Run it after tools/test, with build/venv/bin/python and the folder maskbench/data of a clone of
github.com/guidance-ai/jsonschemabench. For each schema, schema_writer copies the set's valid and
invalid instances as far as the masks allow, and finishes them at random. The jsonschema package
judges every finished text. The exit status is 1 if a text is invalid.
"""

import argparse
import json
import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

WRITER = Path(__file__).resolve().parents[2] / "build" / "release" / "schema_writer"
SETS = [
    *(f"Github_{size}" for size in ["trivial", "easy", "medium", "hard", "ultra"]),
    *("Glaiveai2K", "JsonSchemaStore", "Kubernetes", "MCPspec", "Snowplow", "WashingtonPost"),
]
EMPTY_PROMPTS = [""] * 4  # Nothing to copy, so the whole text is drawn.


def applied(schema, value, root, depth=0):
    """The schema and those that it applies to the same value, in the order that they are read."""
    if not isinstance(schema, dict) or depth > 20:
        return
    yield schema
    inner = list(schema.get("allOf", []))
    if str(schema.get("$ref")).startswith("#"):
        with suppress(Unresolvable):
            resolver = Registry().resolver_with_root(Resource.opaque(root.schema))
            inner.insert(0, resolver.lookup(schema["$ref"]).contents)
    with suppress(Exception):  # The validator fails on a few schemas.
        for keyword in ["anyOf", "oneOf"]:
            fitting = (one for one in schema.get(keyword, []) if holds(one, value, root))
            inner += islice(fitting, 1)
        if "if" in schema:
            passes = holds(schema["if"], value, root)
            inner += [schema["if"], schema.get("then")] if passes else [schema.get("else")]
    for each in inner:
        yield from applied(each, value, root, depth + 1)


def holds(schema, value, root):
    return root.evolve(schema=schema).is_valid(value)


def schemas_of_property(schema, name):
    found = [schema["properties"][name]] if name in schema.get("properties", {}) else []
    for pattern, inner in schema.get("patternProperties", {}).items():
        with suppress(re.error):
            found += [inner] if re.search(pattern, name) else []
    return found or [schema.get("additionalProperties")]


def in_order(value, schemas, root):
    """The value with its keys in the order of `properties`, then of `required`, then the rest."""
    if not isinstance(value, dict | list):
        return value
    schemas = [each for schema in schemas for each in applied(schema, value, root)]
    if isinstance(value, list):
        return [in_order(item, [each.get("items") for each in schemas], root) for item in value]
    named = [n for key in ["properties", "required"] for each in schemas for n in each.get(key, [])]
    return {
        name: in_order(
            value[name], [one for each in schemas for one in schemas_of_property(each, name)], root
        )
        for name in dict.fromkeys([*named, *value])
        if name in value
    }


def measure(writer, case, report):
    """Counts what becomes of one schema and its instances."""
    schema, tests = case["schema"], case.get("tests", [])
    draft = validator_for(schema)
    # With a registry of its own, the validator fetches nothing.
    validator = draft(schema, format_checker=draft.FORMAT_CHECKER, registry=Registry())
    values = [in_order(test["data"], [schema], validator) for test in tests]
    prompts = [json.dumps(value, ensure_ascii=False) for value in values]
    request = {"schema": json.dumps(schema, ensure_ascii=False), "prompts": prompts + EMPTY_PROMPTS}
    print(json.dumps(request), file=writer.stdin, flush=True)
    reply = json.loads(writer.stdout.readline())
    if "error" in reply:
        report("refused", reply["error"])
        return Counter(schemas=1)

    counts = Counter(schemas=1, accepted=1)
    for test, prompt, output in zip(tests, prompts, reply["outputs"], strict=False):
        kind = "valid" if test["valid"] else "invalid"
        counts[kind] += 1
        counts[f"{kind} copied"] += output == prompt
        if test["valid"] != (output == prompt):
            report(f"{kind} instance", json.dumps({"prompt": prompt, "output": output}))
    for output in filter(None, reply["outputs"]):
        try:
            error = next(validator.iter_errors(json.loads(output)), None)
        except Exception as cause:  # Such as a pattern that Python cannot compile.
            report("not judged", repr(cause))
            counts["not judged"] += 1
            continue
        counts["finished"] += 1
        if error:
            report("invalid output", f"{error.json_path}: {error.message}")
            counts["failed"] += 1
    return counts


def print_row(name, counts):
    def share(part, whole):
        return f"{counts[part]} of {counts[whole]} ({counts[part] / max(counts[whole], 1):.1%})"

    print(
        f"{name:16} accepted {share('accepted', 'schemas')};"
        f" valid copied {share('valid copied', 'valid')};"
        f" invalid copied {counts['invalid copied']} of {counts['invalid']};"
        f" invalid outputs {counts['failed']} of {counts['finished']};"
        f" not judged {counts['not judged']}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sample", type=int, default=60, help="schemas from each set")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--verbose", action="store_true", help="say what went wrong, on stderr")
    options = parser.parse_args()

    total = Counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([WRITER], **pipes) as writer:
        for name in options.sets:
            paths = sorted(options.data.glob(f"{name}---*.json"))
            if not paths:
                parser.error(f"{options.data} has no schemas of {name}")
            counts = Counter()
            for path in random.Random(options.seed).sample(paths, min(options.sample, len(paths))):

                def report(what, detail, path=path):
                    if options.verbose:
                        print(path.name, what, detail, sep="\t", file=sys.stderr)

                counts += measure(writer, json.loads(path.read_bytes()), report)
            print_row(name, counts)
            total += counts
    print_row("All", total)
    return total["failed"] + total["invalid copied"] > 0


if __name__ == "__main__":
    sys.exit(main())
