# A small shop: a complete tool world, with real tools in shop.py.

real: shop.py:Shop
login: {sessions: sessions, argument: token}

rules:
  - A new order is "open", costs the product's price times the quantity, and lowers the product's stock.
  - An order for more than is in stock fails with "not enough stock".
  - Only an open order can be changed or cancelled. Cancelling puts its goods back in stock.

state:
  customers:
    robin: {password: tulip}
  sessions: {}
  products:
    1: {id: 1, name: Steel kettle, kind: kitchen, price: 25, stock: 5}
    2: {id: 2, name: Glass teapot, kind: kitchen, price: 18, stock: 2}
    3: {id: 3, name: Tea strainer, kind: kitchen, price: 4, stock: 40}
    4: {id: 4, name: Desk lamp, kind: office, price: 30, stock: 3}
    5: {id: 5, name: Paper tray, kind: office, price: 7, stock: 12}
    6: {id: 6, name: Bread knife, kind: kitchen, price: 12, stock: 0}
    7: {id: 7, name: Stapler, kind: office, price: 9, stock: 8}
  orders:
    501: {id: 501, customer: robin, product_id: 4, quantity: 1, total: 30, status: open, note: ""}
    502: {id: 502, customer: robin, product_id: 5, quantity: 2, total: 14, status: shipped, note: ""}

tools:
  - name: login
    description: Log in, and get the token that the other tools need.
    parameters:
      type: object
      properties: {user: {type: string}, password: {type: string}}
      required: [user, password]
      additionalProperties: false
    returns: {type: object, properties: {token: {type: string}}, required: [token]}
    reads: [customers]
    writes: [sessions]

  - name: search_products
    description: Find products, the cheapest first, three to a page.
    parameters:
      type: object
      properties:
        query: {type: string}
        kind: {enum: [kitchen, office]}
        max_price: {type: number}
        page: {type: integer, minimum: 1}
      additionalProperties: false
    returns:
      type: object
      properties: {total: {type: integer}, products: {type: array, items: {type: object}}}
      required: [total, products]
    lists:
      of: products
      where:
        query: {field: name, test: has}
        kind: kind
        max_price: {field: price, test: "<="}
      order: price
      page: page
      default_size: 3

  - name: show_order
    description: Show an order.
    login: true
    parameters: &one_order
      type: object
      properties: {token: {type: string}, order_id: {type: integer}}
      required: [token, order_id]
      additionalProperties: false
    returns: &order
      type: object
      properties: {id: {type: integer}, total: {type: number}, status: {enum: [open, shipped, cancelled]}}
      required: [id, total, status]
    reads: [orders]
    writes: []

  - name: place_order
    description: Order a product.
    login: true
    parameters:
      type: object
      properties: {token: {type: string}, product_id: {type: integer}, quantity: {type: integer, minimum: 1}}
      required: [token, product_id, quantity]
      additionalProperties: false
    returns: *order
    reads: [sessions]
    writes: [orders, products]

  - name: set_note
    description: Put a note on an open order.
    login: true
    parameters:
      type: object
      properties: {token: {type: string}, order_id: {type: integer}, note: {type: string}}
      required: [token, order_id, note]
      additionalProperties: false
    returns: *order
    writes: [orders]

  - name: cancel_order
    description: Cancel an open order.
    login: true
    parameters: *one_order
    returns: *order
    writes: [orders, products]

tasks:
  - id: gift
    type: action
    task: I am robin, password tulip. Order two glass teapots, and put the note "gift" on the order.
    checks:
      - {name: ordered, added: orders, matching: {product_id: 2, quantity: 2, note: gift}}
      - {name: sold out, path: /products/2/stock, equals: 0}
    solution:
      - &login {name: login, arguments: {user: robin, password: tulip}}
      - {name: search_products, arguments: {query: teapot}}
      - {name: place_order, arguments: {token: $1/token, product_id: $2/products/0/id, quantity: 2}}
      - {name: set_note, arguments: {token: $1/token, order_id: $3/id, note: gift}}

  - id: cancel
    type: action
    task: I am robin, password tulip. Cancel my order for the lamp.
    persona: The order's number is 501.
    checks:
      - {name: cancelled, path: /orders/501/status, equals: cancelled}
    may_change: [/products/4/stock]
    solution:
      - *login
      - {name: cancel_order, arguments: {token: $1/token, order_id: 501}}

  - id: dearest
    type: question
    task: What is the name of the dearest kitchen product?
    checks:
      - {name: named, answer: Steel kettle}
    solution:
      - {name: search_products, arguments: {kind: kitchen, page: 2}}
      - {name: final_answer, arguments: {answer: $1/products/0/name}}
