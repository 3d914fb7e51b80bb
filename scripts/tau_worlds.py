"""Write the default worlds of TauRetail and TauAirline: tau-bench's tool schemas, on invented records and tasks.

    python scripts/tau_worlds.py CHECKOUT

The real tools work out each task's expected change and each tool's example replies. No record comes from tau-bench.
"""

import sys
from copy import deepcopy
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
from wmgym.envs.tau.target import HAND_OVER, INVENTED, READ_ONLY, make_task

Json = Any
RNG = Random(0)
FIRST_NAMES, LAST_NAMES = ("Ada", "Bram", "Cleo", "Dev", "Esme", "Finn"), ("Okafor", "Lindqvist", "Moreau", "Tanaka")
TOWNS = (("Dayton", "OH"), ("Boise", "ID"), ("Tulsa", "OK"), ("Reno", "NV"))
PRODUCTS = ("Toaster", "Rain Jacket", "Hammock", "Chess Set", "Stand Mixer", "Telescope", "Doormat", "Kite")
AIRPORTS, CABINS = ("SEA", "DEN", "ORD", "BOS", "MIA"), ("basic_economy", "economy", "business")
DATES = [f"2024-05-{day}" for day in range(15, 21)]
VARIANTS = (("green", "small"), ("green", "large"), ("grey", "small"), ("grey", "large"), ("white", "large"))
Spec = tuple[str, list[Call], list[str]]
"""A task's instruction, reference calls and required words."""


def digits(count: int) -> str:
    """Return a number of this length, as text."""
    return str(RNG.randrange(10 ** (count - 1), 10**count))


def make_address(zip_code: str) -> Json:
    """Return an address in the shape that both domains use."""
    city, state = RNG.choice(TOWNS)
    street = {"address1": f"{digits(3)} Mill Lane", "address2": f"Unit {digits(2)}"}
    return street | {"city": city, "country": "USA", "state": state, "zip": zip_code}


def make_users(sources: dict[str, str]) -> Json:
    """Return users who often share a name or a zip code. `sources` has each way to pay, and its field for money."""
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


def make_product(name: str) -> Json:
    """Return a product with its variants."""
    variants, usual_price = {}, RNG.uniform(15, 300)
    for colour, size in VARIANTS:
        available, item_id = RNG.random() < 0.75, digits(10)
        price = round(usual_price * RNG.uniform(0.8, 1.3), 2)
        options = {"color": colour, "size": size}
        variants[item_id] = {"item_id": item_id, "options": options, "available": available, "price": price}
    return {"name": name, "product_id": digits(10), "variants": variants}


def make_order(order_id: str, user_id: str, user: Json, products: list[Json]) -> Json:
    """Return an order of up to four items."""
    items = []
    for product in RNG.choices(products, k=RNG.randint(1, 4)):
        fields = RNG.choice(list(product["variants"].values())) | product
        items.append({key: fields[key] for key in ("name", "product_id", "item_id", "price", "options")})
    status = RNG.choice(("pending",) * 4 + ("delivered",) * 4 + ("processed", "cancelled"))
    amount = round(sum(item["price"] for item in items), 2)
    paid = {"amount": amount, "payment_method_id": RNG.choice(list(user["payment_methods"]))}
    parcel = {"tracking_id": [digits(12)], "item_ids": [item["item_id"] for item in items]}
    transactions = ("payment", "refund") if status == "cancelled" else ("payment",)
    return {
        "order_id": order_id,
        "user_id": user_id,
        "address": user["address"],
        "items": items,
        "fulfillments": [] if status == "pending" else [parcel],
        "status": status,
        "payment_history": [{"transaction_type": kind} | paid for kind in transactions],
    }


def retail_records() -> Json:
    """Return products, users and their orders."""
    users, orders = make_users({"gift_card": "balance", "paypal": ""}), {}
    products = [make_product(name) for name in PRODUCTS]
    for user_id, user in users.items():
        user["orders"] = [f"#W{digits(7)}" for _ in range(RNG.randint(1, 3))]
        orders |= {order_id: make_order(order_id, user_id, user, products) for order_id in user["orders"]}
    return {"orders": orders, "products": {each["product_id"]: each for each in products}, "users": users}


def retail_wishes(records: Json, order: Json) -> list[tuple[str, Call]]:
    """Return what a customer may want of an order, in words and as a call."""
    item, named = order["items"][0], {"order_id": order["order_id"]}
    card = next(iter(records["users"][order["user_id"]]["payment_methods"]))
    variants = records["products"][item["product_id"]]["variants"].values()
    other = next(each for each in variants if each["available"] and each["item_id"] != item["item_id"])
    swap = named | {"item_ids": [item["item_id"]], "new_item_ids": [other["item_id"]], "payment_method_id": card}
    wanted = f"{other['options']['size']} {other['options']['color']}"
    to_swap = f"get the {wanted} one in place of your {item['name']}, with any difference on your credit card"
    address = make_address(digits(5))
    if order["status"] == "delivered":
        paid_with = order["payment_history"][0]["payment_method_id"]
        returned = named | {"item_ids": [item["item_id"]], "payment_method_id": paid_with}
        to_return = f"return the {item['name']}, and be paid back the way you paid"
        return [
            (to_swap, Call("exchange_delivered_order_items", swap)),
            (to_return, Call("return_delivered_order_items", returned)),
        ]
    return [
        (to_swap, Call("modify_pending_order_items", swap)),
        ("cancel it, as you no longer need it", Call("cancel_pending_order", named | {"reason": "no longer needed"})),
        (f"have it sent to {', '.join(address.values())}", Call("modify_pending_order_address", named | address)),
    ]


def retail_tasks(records: Json) -> list[Spec]:
    """Return a task for each of the first orders that can be changed."""
    tasks = []
    open_orders = [order for order in records["orders"].values() if order["status"] in ("pending", "delivered")]
    for number, order in enumerate(open_orders):
        user, item, wishes = records["users"][order["user_id"]], order["items"][0], retail_wishes(records, order)
        wish, write = wishes[number % len(wishes)]
        name, zip_code = user["name"], user["address"]["zip"]
        by_name = Call("find_user_id_by_name_zip", name | {"zip": zip_code})
        reads = [
            Call("find_user_id_by_email", {"email": user["email"]}) if number % 2 else by_name,
            Call("get_user_details", {"user_id": order["user_id"]}),
            Call("get_order_details", {"order_id": order["order_id"]}),
        ]
        if "new_item_ids" in write.arguments:
            reads.append(Call("get_product_details", {"product_id": item["product_id"]}))
        instruction = f"You are {name['first_name']} {name['last_name']}, zip code {zip_code}, email {user['email']}."
        instruction += f" About your order {order['order_id']}: you want to {wish}."
        outputs = []
        if number % 3 == 0:
            instruction += f" Ask what your {item['name']} cost."
            outputs.append(str(item["price"]))
        tasks.append((instruction, [*reads, write], outputs))
    return tasks[:20]


def retail_examples(records: Json) -> list[Call]:
    """Return a call of each tool that no task uses."""
    pending = (order for order in records["orders"].values() if order["status"] == "pending")
    order = next(each for each in pending if "credit" not in each["payment_history"][0]["payment_method_id"])
    user = records["users"][order["user_id"]]
    card = next(iter(user["payment_methods"]))
    return [
        Call("list_all_product_types", {}),
        Call("modify_pending_order_payment", {"order_id": order["order_id"], "payment_method_id": card}),
        Call("modify_user_address", {"user_id": order["user_id"]} | user["address"] | {"address2": "Unit 7"}),
    ]


def make_flight(number: int, origin: str, destination: str) -> Json:
    """Return a daily flight with its seats and prices."""
    dates: Json = {DATES[0]: {"status": "landed"}}
    hour = RNG.randrange(23)
    for date in DATES[1:]:
        seats = {cabin: RNG.choice((0, 1, 2, 5, 9, 14, 20)) for cabin in CABINS}
        prices = {cabin: RNG.randint(low, 2 * low) for cabin, low in zip(CABINS, (50, 100, 250), strict=True)}
        available = {"status": "available", "available_seats": seats, "prices": prices}
        dates[date] = available if RNG.random() < 0.9 else {"status": "cancelled"}
    return {
        "flight_number": f"HAT{number}",
        "origin": origin,
        "destination": destination,
        "scheduled_departure_time_est": f"{hour:02}:00:00",
        "scheduled_arrival_time_est": f"{hour + 3:02}:00:00" if hour < 21 else f"{hour - 21:02}:00:00+1",
        "dates": dates,
    }


def make_reservation(reservation_id: str, user_id: str, user: Json, party: list[Json], flights: list[Json]) -> Json:
    """Return a reservation of up to three flights, for some of the party."""
    legs = [
        {key: flight[key] for key in ("origin", "destination", "flight_number")}
        | {"date": RNG.choice(DATES), "price": RNG.randint(50, 500)}
        for flight in RNG.sample(flights, RNG.randint(1, 3))
    ]
    passengers, bags = party[: RNG.randint(1, 3)], RNG.randint(0, 3)
    method = RNG.choice([key for key in user["payment_methods"] if not key.startswith("certificate")])
    return {
        "reservation_id": reservation_id,
        "user_id": user_id,
        "origin": legs[0]["origin"],
        "destination": legs[-1]["destination"],
        "flight_type": "one_way",
        "cabin": RNG.choice(CABINS),
        "flights": legs,
        "passengers": passengers,
        "payment_history": [{"payment_id": method, "amount": sum(leg["price"] for leg in legs) * len(passengers)}],
        "created_at": f"2024-05-0{digits(1)}T1{digits(1)}:00:00",
        "total_baggages": bags,
        "nonfree_baggages": RNG.randint(0, bags),
        "insurance": RNG.choice(("yes", "no")),
    }


def airline_records() -> Json:
    """Return flights, users and their reservations."""
    users, reservations = make_users({"gift_card": "amount", "certificate": "amount"}), {}
    routes = list(permutations(AIRPORTS, 2))
    flights = [make_flight(number, *route) for number, route in enumerate([*routes, *RNG.sample(routes, 16)], 501)]
    for user_id, user in users.items():
        party = [
            {"first_name": first, "last_name": user["name"]["last_name"], "dob": f"19{digits(2)}-03-1{digits(1)}"}
            for first in RNG.sample(FIRST_NAMES, 3)
        ]
        membership = RNG.choice(("regular", "silver", "gold"))
        user |= {"dob": party[0]["dob"], "saved_passengers": party[1:], "membership": membership}
        user["reservations"] = ["".join(RNG.choices("ABCDEFGJKLMNPQRSUVWXYZ0123456789", k=6)) for _ in range(2)]
        reservations |= {key: make_reservation(key, user_id, user, party, flights) for key in user["reservations"]}
    return {"flights": {each["flight_number"]: each for each in flights}, "reservations": reservations, "users": users}


def airline_wishes(records: Json, booking: Json, flight: Json, date: str) -> list[tuple[str, Call]]:
    """Return what a customer may want of a reservation, in words and as a call. Two wishes are about the flight."""
    named, [person, *others] = {"reservation_id": booking["reservation_id"]}, booking["passengers"]
    card = {"payment_id": next(iter(records["users"][booking["user_id"]]["payment_methods"]))}
    bags = {key: booking[key] + 1 for key in ("total_baggages", "nonfree_baggages")}
    renamed = {"passengers": [person | {"first_name": "Robin"}, *others]}
    seat = {"cabin": "economy", "flights": [{"flight_number": flight["flight_number"], "date": date}]}
    new_booking = {
        "user_id": booking["user_id"],
        "origin": flight["origin"],
        "destination": flight["destination"],
        "flight_type": "one_way",
        **seat,
        "passengers": [person],
        "payment_methods": [card | {"amount": flight["dates"][date]["prices"]["economy"]}],
        "total_baggages": 0,
        "nonfree_baggages": 0,
        "insurance": "no",
    }
    trip = "flight {flight_number} from {origin} to {destination}".format(**flight)
    trip += f" on {date} in economy, on your credit card"
    to_book = f"keep it, and book its first passenger one way on {trip}, without bags or insurance. Ask for the price"
    return [
        ("cancel it", Call("cancel_reservation", named)),
        ("add one paid bag, on your credit card", Call("update_reservation_baggages", named | bags | card)),
        ("change the first passenger's first name to Robin", Call("update_reservation_passengers", named | renamed)),
        (f"replace all its flights with {trip}", Call("update_reservation_flights", named | seat | card)),
        (to_book, Call("book_reservation", new_booking)),
    ]


def airline_tasks(records: Json) -> list[Spec]:
    """Return a task for the first reservation of each of the first users."""
    tasks = []
    seats = [
        (flight, date)
        for flight in records["flights"].values()
        for date, day in flight["dates"].items()
        if day.get("available_seats", {}).get("economy", 0) > 3
    ]
    for number, booking in enumerate(list(records["reservations"].values())[:40:2]):
        flight, date = RNG.choice(seats)
        wishes = airline_wishes(records, booking, flight, date)
        wish, write = wishes[number % len(wishes)]
        user_id, reservation_id = booking["user_id"], booking["reservation_id"]
        reads = [
            Call("get_user_details", {"user_id": user_id}),
            Call("get_reservation_details", {"reservation_id": reservation_id}),
        ]
        if "flights" in write.arguments:
            search = {"origin": flight["origin"], "destination": flight["destination"], "date": date}
            reads.append(Call("search_direct_flight", search))
        instruction = f"Your user id is {user_id}. About your reservation {reservation_id}: you want to {wish}."
        outputs = [str(flight["dates"][date]["prices"]["economy"])] if write.name == "book_reservation" else []
        tasks.append((instruction, [*reads, write], outputs))
    return tasks


def airline_examples(records: Json) -> list[Call]:
    """Return calls of each tool that no task uses."""
    searches = [{"origin": start, "destination": end, "date": DATES[1]} for start, end in permutations(AIRPORTS, 2)]
    return [
        Call("list_all_airports", {}),
        Call("send_certificate", {"user_id": next(iter(records["users"])), "amount": 50}),
        *(Call("search_onestop_flight", search) for search in searches),
    ]


def describe_tool(tool: Any, records: Json) -> Json:
    """Return a tool's definition, with the collections that its code names."""
    definition = tool.get_info()["function"]
    definition["parameters"]["additionalProperties"] = False
    definition["reads"] = [name for name in records if name in tool.invoke.__code__.co_consts]
    if definition["name"].startswith(READ_ONLY):
        definition["writes"] = []
    return definition | {"ends": True} if definition["name"] == HAND_OVER else definition


def make_examples(domain: Domain, records: Json, calls: list[Call]) -> list[Json]:
    """Return the shortest reply that is not an empty list, and the error for a wrong first argument if there is one."""
    backend = domain.backend()

    def run(call: Call) -> Json:
        assert backend.reset
        backend.reset(deepcopy(records))
        return {"arguments": call.arguments, "reply": backend.run(call)}

    replies = (each for each in map(run, calls) if each["reply"] != "[]" and not each["reply"].startswith("Error"))
    success = min(replies, key=lambda each: len(each["reply"]))
    first_argument = dict.fromkeys(list(success["arguments"])[:1], "none")
    wrong = run(Call(calls[0].name, success["arguments"] | first_argument))
    return [success, wrong] if wrong["reply"].startswith("Error") else [success]


def make_world(domain: Domain, records: Json, specs: list[Spec], example_calls: list[Call]) -> Json:
    """Return a world file's fields."""
    calls = [
        *(call for _, reference_calls, _ in specs for call in reference_calls),
        *example_calls,
        Call("calculate", {"expression": "12.5 * 3"}),
        Call("think", {"thought": "Check the status."}),
        Call(HAND_OVER, {"summary": "The customer wants a manager."}),
    ]
    tools = [describe_tool(tool, records) for tool in domain.tools.values()]
    for tool in tools:
        tool["examples"] = make_examples(domain, records, [call for call in calls if call.name == tool["name"]])
    fields = {"errors": "text", "state": records, "tools": tools, "tasks": []}
    world, tasks = World.from_fields(fields, domain.folder.name), []
    for number, (instruction, reference_calls, outputs) in enumerate(specs):
        task = make_task(f"{INVENTED}/{number}", instruction, [vars(call) for call in reference_calls], outputs)
        tool_tasks = {task.id: ToolTask(world, task)}
        solved = BackendEngine(domain.backend(), tool_tasks.__getitem__).solve(tool_tasks[task.id])
        patch = list(make_patch(records, solved))
        assert patch, instruction
        checks = [{"like_solution": patch}, *({"said": output} for output in outputs)]
        tasks.append(task.model_dump(exclude_defaults=True) | {"split": INVENTED, "checks": checks})
    return fields | {"tasks": tasks}


def main() -> None:
    """Write both worlds."""
    for name, make_records, make_tasks, make_calls in (
        ("retail", retail_records, retail_tasks, retail_examples),
        ("airline", airline_records, airline_tasks, airline_examples),
    ):
        records = make_records()
        world = make_world(Domain.find(Path(sys.argv[1]), name), records, make_tasks(records), make_calls(records))
        write_bundle(Path(__file__).parents[1] / "envs" / "tau" / name / "world.json.xz", world)


if __name__ == "__main__":
    main()
