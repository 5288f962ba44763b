"""Branches, loops, tensor lists, nested functions and variables that a program writes."""

import operator

from generators.programs.writer import Value, is_open, least, lift, listed, replaced, require


def parameter(w, shape):
    return Value(w.name("p"), tuple(shape))


def condition(w, x):
    """Its source, and its truth in each request."""
    choices = [("turns > 1", lift(lambda turns: turns > 1, w.turns)), ("tf.constant(True)", True)]
    if x.rank and is_open(x.shape[axis := w.axis(x)]):
        limit = w.pick(*x.shape[axis])
        choices += [(f"{x.size(axis)} > {limit}", lift(operator.gt, x.shape[axis], limit))] * 2
    return w.pick(*choices)


def branch(w, x):
    """The two sides may give different sizes."""
    (test, truth), names, results = condition(w, x), [], []
    for _ in range(2):
        with w.function("branch") as name:
            results.append(w.pick(w.layer, w.chain, w.chain, w.twin)(x))
            w.line(f"return {results[-1]}")
        names.append(name)
    require(results[0].rank == results[1].rank)

    def chosen(first, second):
        return (
            first
            if first == second
            else lift(lambda t, a, b, _: a if t else b, truth, first, second, w.turns)
        )

    shape = list(map(chosen, results[0].shape, results[1].shape))
    return w.let(f"with_rank(tf.cond({test}, {names[0]}, {names[1]}), {len(shape)})", shape)


def switch(w, x):
    names = []
    for _ in range(3):
        with w.function("case") as name:
            w.line(f"return {w.pick(w.chain, w.twin)(x)}")
        names.append(name)
    # In a TensorFlow 1 loop, stock runs for ever if the index comes straight from outside.
    return w.let(f"with_rank(tf.switch_case(tf.identity(turns), {listed(names)}), {x.rank})", x.shape)


def loop(w, x):
    """Its values may start as one tensor, change places, or stay as they are."""
    starts = [x, *(w.pick(x, w.twin(x)) for _ in range(w.pick(0, 0, 1, 2)))]
    state = [parameter(w, x.shape) for _ in starts]
    with w.function("body", "i", *state) as body:
        w.values += state
        first = w.let(f"tf.tanh({w.chain(state[-1])}){w.pick('', ' + tf.cast(i, tf.float32)')}", x.shape)
        w.line(f"return {listed([first, *(w.pick(*state, first, x) for _ in state[1:])])}")
    count, results = w.pick("turns", "turns", 0, 1, 3), w.name("results")
    w.line(f"{results} = repeat({count}, {body}, {listed(starts)})")
    w.values += [w.let(f"{results}[{index}]", x.shape) for index in range(len(state))]
    return w.pick(*w.values[-len(state) :])


def growing_loop(w, x):
    """As a decoder's cache grows."""
    axis = w.axis(x)
    cache = parameter(w, x.shape)
    with w.function("body", "i", cache) as body:
        summary = f"tf.tanh(tf.reduce_sum({cache}, {axis}, keepdims=True))"
        shape = replaced(x.shape, axis, 1)
        w.line(f"return [tf.concat([{cache}, {w.chain(w.let(summary, shape))}], {axis})]")
    shape = replaced(x.shape, axis, lift(operator.add, x.shape[axis], w.turns))
    return w.let(f"repeat(turns, {body}, [{x}], keeps_shapes=False)[0]", shape)


def recurrent(w, x):
    require(x.rank == 3)
    cell, inputs, width = w.pick("simple", "lstm", "gru"), x.width(), w.pick(3, 16, 32)
    gates = {"simple": 1, "lstm": 4, "gru": 3}[cell] * width
    kernel, bias = w.weight(inputs, gates, scale=inputs**-0.5), w.weight(gates)
    recurrence = w.weight(width, gates, scale=0.5 * width**-0.5)
    shape, wide = (x.shape[0], width), (x.shape[0], gates)
    now, h, c = parameter(w, (x.shape[0], inputs)), parameter(w, shape), parameter(w, shape)
    with w.function("cell", "i", now, h, c) as step:
        source = w.chain(now) if w.chance(0.15) else now
        a = w.let(f"tf.matmul({source}, {kernel}) + {bias}", wide)
        b = w.let(f"tf.matmul({h}, {recurrence})", wide)
        if cell == "lstm":
            w.line(f"enter, forget, update, leave = tf.split({a} + {b}, 4, 1)")
            c = w.let(f"tf.sigmoid(forget) * {c} + tf.sigmoid(enter) * tf.tanh(update)", shape)
            new = w.let(f"tf.sigmoid(leave) * tf.tanh({c})", shape)
        elif cell == "gru":
            w.line(f"a, b = tf.split({a}, 3, 1), tf.split({b}, 3, 1)")
            keep = w.let("tf.sigmoid(a[0] + b[0])", shape)
            update = w.let("tf.tanh(a[2] + tf.sigmoid(a[1] + b[1]) * b[2])", shape)
            new = w.let(f"{keep} * {h} + (1.0 - {keep}) * {update}", shape)
        else:
            new = w.let(f"tf.tanh({a} + {b})", shape)
        if w.chance(0.25):
            new = w.let(f"tf.where((i < tf.range({x.size(0)}) + turns)[:, None], {new}, {h})", shape)
        w.line(f"return {new}, {c}")
    zeros, results = w.let(f"tf.zeros([{x.size(0)}, {width}])", shape), w.name("results")
    sequence = f"tf.transpose({x}, [1, 0, 2])"
    w.line(f"{results} = scan({step}, {sequence}, [{zeros}, {zeros}], backwards={w.chance(0.3)})")
    if w.chance(0.3):
        return w.let(f"{results}[{w.pick(1, 2)}]", shape)
    return w.let(f"tf.transpose({results}[0], [1, 0, 2])", replaced(x.shape, -1, width))


def map_rows(w, x):
    """TensorArray, which is a resource in old-style loops and a list in new ones."""
    require(x.rank >= 2 and least(x.shape[0]))
    row = parameter(w, x.shape[1:])
    with w.function("row", row) as body:
        result = w.layer(row)
        w.line(f"return {result}")
    call = f"tf.map_fn(tf.autograph.experimental.do_not_convert({body}), {x}, infer_shape=False)"
    return w.let(f"with_rank({call}, {result.rank + 1})", (x.shape[0], *result.shape))


def edit_list(w, x):
    """A list is a value, so the old one must not show a change."""
    old, new = w.name("items"), w.name("items")
    w.line(f"{old} = lists.tensor_list_from_tensor(tf.stack([{x}, {w.twin(x)}]), tf.shape({x}))")
    edit, count = w.pick(
        (f"lists.tensor_list_push_back({old}, -{x})", 3),
        (f"lists.tensor_list_set_item({old}, turns % 2, -{x})", 2),
        (f"lists.tensor_list_pop_back({old}, tf.float32)[0]", 1),
    )
    w.line(f"{new} = {edit}")
    item = f"lists.tensor_list_get_item({old}, turns % 2, tf.float32)"
    stacked = f"lists.tensor_list_stack({new}, tf.float32)"
    return w.let(f"with_rank({stacked} + {item}, {x.rank + 1})", (count, *x.shape))


def call(w, x):
    argument = parameter(w, x.shape)
    with w.function("function", argument, decorator="function") as name:
        w.values.append(argument)
        result = w.pick(w.layer, w.chain)(argument)
        w.line(f"return {result}")
    first = w.let(f"{name}({x})", result.shape)
    if w.chance(0.5):
        return first
    w.values.append(first)
    return w.let(f"{name}({first if first.shape == x.shape else w.twin(x)})", result.shape)


def write_variable(w, x):
    """Reads a variable before and after a write. It keeps its value for the next request."""
    require(w.may_write)
    width = x.width()
    is_matrix = w.chance(0.3) and x.rank >= 2
    shape = [width, width] if is_matrix else [width]
    state = w.variable(f"variable(normal({shape}, {width**-0.5:.3g}, seed={w.count}))")
    use = f"tf.matmul({{}}, {state})" if is_matrix else f"{{}} + {state}"
    before = w.let(use.format(x), x.shape)
    change = w.let(f"0.1 * tf.tanh(tf.reduce_sum({x}, {list(range(x.rank - 1))}))", [width])
    writes = [f"assign({state} * 0.5 + {change})", f"assign_add({change} - {state} * 0.25)"]
    writes += [f"scatter_nd_update([[turns % {width}]], -{state}[:1])"]
    w.line(f"{state}.{w.pick(*writes)}")
    return w.let(use.format(before), x.shape)


LAYERS = {
    branch: 3,
    switch: 1,
    loop: 3,
    growing_loop: 1,
    recurrent: 3,
    map_rows: 1,
    edit_list: 1,
    call: 2,
    write_variable: 4,
}
