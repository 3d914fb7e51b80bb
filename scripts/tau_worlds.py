"""Write the default worlds of TauRetail and TauAirline: tau-bench's tool schemas, on invented records and tasks.

    python scripts/tau_worlds.py CHECKOUT

The real tools work out each task's expected change and each tool's example replies. No record comes from tau-bench.
"""

import sys
from itertools import permutations
from pathlib import Path
from random import Random
from typing import Any

from wmgym.core.jsondata import make_patch
from wmgym.envs.common.cache import write_bundle
from wmgym.envs.common.tools.backend import BackendEngine
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.scenario import ToolTask
from wmgym.envs.common.tools.world import World
from wmgym.envs.tau.checkout import Domain
from wmgym.envs.tau.target import INVENTED, make_task

Json = Any
RNG = Random(0)
FIRST_NAMES, LAST_NAMES = ("Ada", "Bram", "Cleo", "Dev", "Esme", "Finn"), ("Okafor", "Lindqvist", "Moreau", "Tanaka")
TOWNS = (("Dayton", "OH"), ("Boise", "ID"), ("Tulsa", "OK"), ("Reno", "NV"))
PRODUCTS = ("Toaster", "Rain Jacket", "Hammock", "Chess Set", "Stand Mixer", "Telescope", "Doormat", "Kite")
AIRPORTS, CABINS = ("SEA", "DEN", "ORD", "BOS", "MIA"), ("basic_economy", "economy", "business")
DATES = [f"2024-05-{day}" for day in range(15, 21)]
READ_ONLY = ("get_", "find_", "list_", "search_", "calculate", "think", "transfer")


def digits(count: int) -> str:
    """Return a number of this length, as text."""
    return str(RNG.randrange(10 ** (count - 1), 10**count))


def make_address(zip_code: str) -> Json:
    """Return an address in the shape that both domains use."""
    city, state = RNG.choice(TOWNS)
    street = {"address1": f"{digits(3)} Mill Lane", "address2": f"Unit {digits(2)}"}
    return street | {"city": city, "country": "USA", "state": state, "zip": zip_code}


def make_users(sources: dict[str, str]) -> Json:
    """Return users who often share a name or a zip code. `sources` has the field of each way to pay that holds money."""
    users, zip_codes = {}, [digits(5) for _ in range(6)]
    for number in range(30):
        first, last, methods = RNG.choice(FIRST_NAMES), RNG.choice(LAST_NAMES), {}
        for source in ("credit_card", *RNG.choices([*sources, "gift_card"], k=RNG.randint(1, 3))):
            details = {"brand": "visa", "last_four": digits(4)} if source == "credit_card" else {}
            details |= {sources[source]: RNG.choice((15, 60, 150, 400, 900, 3000))} if sources.get(source) else {}
            method_id = f"{source}_{digits(7)}"
            methods[method_id] = {"source": source, **details, "id": method_id}
        users[f"{first}_{last}_{digits(4)}".lower()] = {
            "name": {"first_name": first, "last_name": last},
            "address": make_address(zip_codes[number % len(zip_codes)]),
            "email": f"{first}.{last}{digits(4)}@example.com".lower(),
            "payment_methods": methods,
        }
    return users


def retail_records() -> Json:
    """Return products, users and their orders."""
    products, users, orders = {}, make_users({"gift_card": "balance", "paypal": ""}), {}
    for name in PRODUCTS:
        variants, price = {}, RNG.uniform(15, 300)
        for colour, size in (
            ("green", "small"),
            ("green", "large"),
            ("grey", "small"),
            ("grey", "large"),
            ("white", "large"),
        ):
            fields = {"options": {"color": colour, "size": size}, "available": RNG.random() < 0.75}
            variants[item_id] = {
                "item_id": (item_id := digits(10)),
                **fields,
                "price": round(price * RNG.uniform(0.8, 1.3), 2),
            }
        products[product_id] = {"name": name, "product_id": (product_id := digits(10)), "variants": variants}
    for user_id, user in users.items():
        user["orders"] = [f"#W{digits(7)}" for _ in range(RNG.randint(1, 3))]
        for order_id in user["orders"]:
            items = []
            for product in RNG.choices(list(products.values()), k=RNG.randint(1, 4)):
                variant = RNG.choice(list(product["variants"].values()))
                items.append(
                    {key: (variant | product)[key] for key in ("name", "product_id", "item_id", "price", "options")}
                )
            status = RNG.choice(("pending",) * 4 + ("delivered",) * 4 + ("processed", "cancelled"))
            paid = {
                "amount": round(sum(item["price"] for item in items), 2),
                "payment_method_id": RNG.choice(list(user["payment_methods"])),
            }
            parcel = {"tracking_id": [digits(12)], "item_ids": [item["item_id"] for item in items]}
            orders[order_id] = {
                "order_id": order_id,
                "user_id": user_id,
                "address": user["address"],
                "items": items,
                "fulfillments": [] if status == "pending" else [parcel],
                "status": status,
                "payment_history": [
                    {"transaction_type": kind} | paid for kind in ("payment", "refund")[: 1 + (status == "cancelled")]
                ],
            }
    return {"orders": orders, "products": products, "users": users}


def retail_tasks(records: Json) -> list[tuple[str, list[Call], list[str]]]:
    """Return each task's instruction, reference calls and required words."""
    tasks = []
    for number, order in enumerate(
        order for order in records["orders"].values() if order["status"] in ("pending", "delivered")
    ):
        user, item, named = records["users"][order["user_id"]], order["items"][0], {"order_id": order["order_id"]}
        card, paid_with = next(iter(user["payment_methods"])), order["payment_history"][0]["payment_method_id"]
        variants = records["products"][item["product_id"]]["variants"].values()
        other = next(each for each in variants if each["available"] and each["item_id"] != item["item_id"])
        swap = named | {"item_ids": [item["item_id"]], "new_item_ids": [other["item_id"]], "payment_method_id": card}
        wish = "get the {size} {color} one in place of your {name}, with any difference on your credit card".format(
            **other["options"], name=item["name"]
        )
        address, returned = (
            make_address(digits(5)),
            named | {"item_ids": [item["item_id"]], "payment_method_id": paid_with},
        )
        choices = [
            (wish, Call("modify_pending_order_items", swap)),
            (
                "cancel it, as you no longer need it",
                Call("cancel_pending_order", named | {"reason": "no longer needed"}),
            ),
            (f"have it sent to {', '.join(address.values())}", Call("modify_pending_order_address", named | address)),
        ]
        if order["status"] == "delivered":
            choices = [(wish, Call("exchange_delivered_order_items", swap))]
            choices.append(
                (
                    f"return the {item['name']}, and be paid back the way you paid",
                    Call("return_delivered_order_items", returned),
                )
            )
        text, write = choices[number % len(choices)]
        who = user["name"] | {"zip": user["address"]["zip"]}
        first = (
            Call("find_user_id_by_email", {"email": user["email"]})
            if number % 2
            else Call("find_user_id_by_name_zip", who)
        )
        reads = [Call("get_user_details", {"user_id": order["user_id"]}), Call("get_order_details", named)]
        reads += [Call("get_product_details", {"product_id": item["product_id"]})] * (text == wish)
        asks = [str(item["price"])] * (number % 3 == 0)
        instruction = "You are {first_name} {last_name}, zip code {zip}, email {email}.".format(
            **who, email=user["email"]
        )
        instruction += (
            f" About your order {order['order_id']}: you want to {text}."
            + f" Ask what your {item['name']} cost." * len(asks)
        )
        tasks.append((instruction, [first, *reads, write], asks))
    return tasks[:20]


def airline_records() -> Json:
    """Return flights, users and their reservations."""
    flights, reservations, users = {}, {}, make_users({"gift_card": "amount", "certificate": "amount"})
    for number, (origin, destination) in enumerate(
        [*permutations(AIRPORTS, 2), *RNG.sample(list(permutations(AIRPORTS, 2)), 16)]
    ):
        dates, hour = {DATES[0]: {"status": "landed"}}, RNG.randrange(23)
        for date in DATES[1:]:
            seats = {cabin: RNG.choice((0, 1, 2, 5, 9, 14, 20)) for cabin in CABINS}
            prices = {cabin: RNG.randint(low, 2 * low) for cabin, low in zip(CABINS, (50, 100, 250), strict=True)}
            is_open = RNG.random() < 0.9
            dates[date] = (
                {"status": "available", "available_seats": seats, "prices": prices}
                if is_open
                else {"status": "cancelled"}
            )
        flights[name] = {
            "flight_number": (name := f"HAT{501 + number}"),
            "origin": origin,
            "destination": destination,
            "scheduled_departure_time_est": f"{hour:02}:00:00",
            "scheduled_arrival_time_est": f"{(hour + 3) % 24:02}:00:00" + "+1" * (hour > 20),
            "dates": dates,
        }
    for user_id, user in users.items():
        party = [
            {"first_name": first, "last_name": user["name"]["last_name"], "dob": f"19{digits(2)}-03-1{digits(1)}"}
            for first in RNG.sample(FIRST_NAMES, 3)
        ]
        user |= {
            "dob": party[0]["dob"],
            "saved_passengers": party[1:],
            "membership": RNG.choice(("regular", "silver", "gold")),
        }
        user["reservations"] = ["".join(RNG.choices("ABCDEFGJKLMNPQRSUVWXYZ0123456789", k=6)) for _ in range(2)]
        for reservation_id in user["reservations"]:
            legs = [
                {key: flight[key] for key in ("origin", "destination", "flight_number")}
                | {"date": RNG.choice(DATES), "price": RNG.randint(50, 500)}
                for flight in RNG.sample(list(flights.values()), RNG.randint(1, 3))
            ]
            passengers, bags = party[: RNG.randint(1, 3)], RNG.randint(0, 3)
            method = RNG.choice([key for key in user["payment_methods"] if not key.startswith("certificate")])
            reservations[reservation_id] = {
                "reservation_id": reservation_id,
                "user_id": user_id,
                "origin": legs[0]["origin"],
                "destination": legs[-1]["destination"],
                "flight_type": "one_way",
                "cabin": RNG.choice(CABINS),
                "flights": legs,
                "passengers": passengers,
                "payment_history": [
                    {"payment_id": method, "amount": sum(leg["price"] for leg in legs) * len(passengers)}
                ],
                "created_at": f"2024-05-0{digits(1)}T1{digits(1)}:00:00",
                "total_baggages": bags,
                "nonfree_baggages": RNG.randint(0, bags),
                "insurance": RNG.choice(("yes", "no")),
            }
    return {"flights": flights, "reservations": reservations, "users": users}


def airline_tasks(records: Json) -> list[tuple[str, list[Call], list[str]]]:
    """Return each task's instruction, reference calls and required words."""
    tasks = []
    seats = [
        (flight, date)
        for flight in records["flights"].values()
        for date, day in flight["dates"].items()
        if day.get("available_seats", {}).get("economy", 0) > 3
    ]
    for number, booking in enumerate(list(records["reservations"].values())[:40:2]):
        user_id, named, (flight, date) = (
            booking["user_id"],
            {"reservation_id": booking["reservation_id"]},
            RNG.choice(seats),
        )
        card = {"payment_id": next(iter(records["users"][user_id]["payment_methods"]))}
        route, leg = (
            {key: flight[key] for key in ("origin", "destination")},
            [{"flight_number": flight["flight_number"], "date": date}],
        )
        trip = f"flight {flight['flight_number']} from {route['origin']} to {route['destination']} on {date} in economy, on your credit card"
        bags, person = (
            {key: booking[key] + 1 for key in ("total_baggages", "nonfree_baggages")},
            booking["passengers"][0],
        )
        renamed, price = (
            [person | {"first_name": "Robin"}, *booking["passengers"][1:]],
            flight["dates"][date]["prices"]["economy"],
        )
        order = {
            "user_id": user_id,
            **route,
            "flight_type": "one_way",
            "cabin": "economy",
            "flights": leg,
            "passengers": [person],
        }
        order |= {
            "payment_methods": [card | {"amount": price}],
            "total_baggages": 0,
            "nonfree_baggages": 0,
            "insurance": "no",
        }
        text, write = [
            ("cancel it", Call("cancel_reservation", named)),
            ("add one paid bag, on your credit card", Call("update_reservation_baggages", named | bags | card)),
            (
                "change the first passenger's first name to Robin",
                Call("update_reservation_passengers", named | {"passengers": renamed}),
            ),
            (
                f"replace all its flights with {trip}",
                Call("update_reservation_flights", named | {"cabin": "economy", "flights": leg} | card),
            ),
            (
                f"keep it, and book its first passenger one way on {trip}, without bags or insurance. Ask for the price",
                Call("book_reservation", order),
            ),
        ][number % 5]
        reads = [Call("get_user_details", {"user_id": user_id}), Call("get_reservation_details", named)]
        reads += [Call("search_direct_flight", route | {"date": date})] * (number % 5 > 2)
        instruction = (
            f"Your user id is {user_id}. About your reservation {booking['reservation_id']}: you want to {text}."
        )
        tasks.append((instruction, [*reads, write], [str(price)] * (number % 5 == 4)))
    return tasks


def make_world(domain: Domain, records: Json, specs: list[tuple[str, list[Call], list[str]]]) -> Json:
    """Return a world file's fields. Each tool gets a real reply and a real error as examples, where the tasks give them."""
    tools = {}
    for name, tool in domain.tools.items():
        function = tool.get_info()["function"]
        function["parameters"]["additionalProperties"] = False
        tools[name] = function | {"writes": []} if name.startswith(READ_ONLY) else function
    tools["transfer_to_human_agents"]["ends"] = True
    fields = {"errors": "text", "state": records, "tools": list(tools.values()), "tasks": []}
    world, tasks = World.from_fields(fields, domain.folder.name), []
    engine = BackendEngine(domain.backend(), lambda _: ToolTask(world, task))
    extras = [Call("calculate", {"expression": "12.5 * 3"}), Call("think", {"thought": "Check the status."})]
    extras.append(Call("transfer_to_human_agents", {"summary": "The customer wants a manager."}))
    for number, (instruction, calls, outputs) in enumerate(specs):
        task = make_task(f"{INVENTED}/{number}", instruction, [vars(call) for call in calls], outputs)
        patch = list(make_patch(records, engine.solve(ToolTask(world, task))))
        assert patch, instruction
        checks = [{"like_solution": patch}, *({"said": output} for output in outputs)]
        tasks.append(task.model_dump(exclude_defaults=True) | {"split": INVENTED, "checks": checks})
        backend = domain.backend()
        for call in (call for call in (*calls, *extras) if "examples" not in tools[call.name]):
            backend.reset(World.from_fields(fields, "").state)
            wrong = Call(call.name, call.arguments | dict.fromkeys(list(call.arguments)[:1], "none"))
            replies = [{"arguments": each.arguments, "reply": backend.run(each)} for each in (call, wrong)]
            tools[call.name]["examples"] = [
                each for each in replies if each is replies[0] or each["reply"].startswith("Error")
            ]
    return fields | {"tasks": tasks}


def main() -> None:
    """Write both worlds."""
    for name, make_records, make_tasks in (
        ("retail", retail_records, retail_tasks),
        ("airline", airline_records, airline_tasks),
    ):
        records = make_records()
        world = make_world(Domain.find(Path(sys.argv[1]), name), records, make_tasks(records))
        write_bundle(Path(__file__).parents[1] / "envs" / "tau" / name / "world.json.xz", world)


if __name__ == "__main__":
    main()
