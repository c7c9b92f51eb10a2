// The prompt of the `edit` workload.
#pragma once

#include <string_view>

namespace troupe::bench {

/// A program of about 300 tokens, and the start of its new version. It needs no chat template.
inline constexpr std::string_view edit_prompt = R"(Here is a Python module.

```python
import csv
from collections import defaultdict


def read_orders(path):
    """Return the orders in a file, leaving out those that were cancelled."""
    orders = []
    with open(path, newline="") as source:
        for row in csv.DictReader(source):
            if row["status"] == "cancelled":
                continue
            row["quantity"] = int(row["quantity"])
            row["price"] = float(row["price"])
            orders.append(row)
    return orders


def totals_by_customer(orders, discount=0.0):
    """Add up what each customer owes after the discount."""
    totals = defaultdict(float)
    for order in orders:
        amount = order["quantity"] * order["price"]
        totals[order["customer"]] += amount * (1 - discount)
    return dict(totals)


def print_report(totals, limit=10):
    """Print the largest totals, one on each line."""
    ranked = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    for name, total in ranked[:limit]:
        print(f"{name:<24}{total:>12.2f}")
    print(f"{len(ranked)} customers in all")


if __name__ == "__main__":
    print_report(totals_by_customer(read_orders("orders.csv"), discount=0.05))
```

Here is the same module, with "orders" renamed to "sales".

```python
import csv
from collections import defaultdict


def read_sales(path):
    """Return the sales in)";

}  // namespace troupe::bench
