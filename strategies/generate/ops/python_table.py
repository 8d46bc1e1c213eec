"""The Python that blocks are drawn from. The first line of each table is the simplest.

`$int` and its like stand for an expression from `EXPRESSIONS`, and `$count` and its like for a variable from
`VARIABLES`. `$i`, `$j` and `$k` are new names. A hole that is written with a capital may use `$i`, as an int.
The order of a set, and the moment at which an abandoned generator is closed, are not defined, so nothing shows them.
"""

# The forms with no hole of their own kind. LONGER_EXPRESSIONS has the others.
EXPRESSIONS = {
    "int": ("$size", "$small", "$count", "len($items)"),
    "key": ("$small", "$int % 3"),
    "cond": ("$size > $small", "$int % 2 == 0", "$int < $int"),
    "list": ("[$int, $int]", "$items", "list($x.shape)"),
    "iter": ("range($size % 4)", "$items", "range($small)", "range($size)", "$x.shape", "$cursor"),
    "tensor": ("$x", "$total"),
}
LONGER_EXPRESSIONS = {
    "int": """
        $int + $int
        $int - $int
        $int * $small
        $int % $divisor
        $int // $divisor
        -$int
        abs($int)
        min($int, $int)
        max($iter, default=$int)
        min($list, key=lambda $i: $Int)
        sum($iter)
        sum($iter, $int)
        divmod($int, $divisor)[$bit]
        round($int / $divisor)
        int($int * 0.5)
        int($cond)
        math.prod($list[:3])
        math.gcd($int, $int)
        $int if $cond else $int
        $int and $int
        $int or $int
        $items[$int % len($items)]
        $items[-1]
        $items.pop()
        $items.pop($int % len($items))
        $list.count($int)
        $items.index($items[-1])
        $table.get($key, $int)
        $table.pop($key, $int)
        $table.setdefault($key, $int)
        len($table)
        len($seen)
        $box.value
        Pair($int, $int).other
        $queue.popleft()
        $function($int)
        functools.partial($function, $int)()
        $functions[$bit]()
        next($cursor, $int)
        functools.reduce(lambda $i, $j: $i * 2 + $j, $list[:4], $int)
        range($int, 9, $divisor)[0]
        len(range($int, $int, $divisor))
    """,
    "cond": """
        not $cond
        $cond and $cond
        $cond or $cond
        $int in $iter
        $key not in $table
        $key in $seen
        $list == $list
        $list < $list
        $items is $items
        $box.other is $items
        $box is $box
        bool($list)
        bool($int)
        any($Cond for $i in $iter)
        all($Cond for $i in $iter)
        $x.shape == $tensor.shape
        tuple($list) == $x.shape
        $box == $box
        $table == $table
    """,
    "list": """
        list($iter)
        [$Int for $i in $iter]
        [$Int for $i in $iter if $Cond]
        [$Int + $j for $i in $iter for $j in range(2)]
        $list + $list[:2]
        $list[:2] * ($int % 3)
        $list[$int:]
        $list[:$int]
        $list[::$divisor]
        $list[slice($int, None, -1)]
        [*$iter, $int]
        sorted($iter)
        sorted($iter, key=lambda $i: $Int, reverse=$cond)
        $items.copy()
        $box.other
        list($table.values())
        sorted($seen)
        sorted($seen | set($iter))
        sorted($seen - set($iter))
        list(divmod($int, $divisor))
    """,
    "iter": """
        $list
        tuple($iter)
        range($int % 5, $int % 4, -1)
        reversed($list)
        reversed(range($size))
        $generator($int)
        ($Int for $i in $iter)
        map($function, $iter)
        filter(lambda $i: $Cond, $iter)
        ($i + $j for $i, $j in zip($iter, $iter))
        ($i * $j for $i, $j in enumerate($iter, $small))
        ($i - $j for $i, $j in itertools.pairwise($iter))
        ($i + $j for $i, $j in itertools.product($list[:2], range(2)))
        ($i + $j for $i, $j in itertools.zip_longest($iter, $iter, fillvalue=$small))
        ($i + $j for $i, $j in $table.items())
        itertools.accumulate($iter)
        itertools.chain($iter, $iter)
        itertools.islice($iter, $bit, 3)
        $table
        reversed($table.keys())
        $queue
    """,
    "tensor": """
        $tensor + $int
        $tensor * $small
        $tensor - $tensor
        $tensor if $cond else $tensor
        $rows[$int % len($rows)]
        $rows.pop()
        sum($rows)
        torch.stack([$Tensor * $i for $i in $list]).sum(0)
    """,
}

# For each kind of variable: how the block returns it, if it does, and how it may start.
VARIABLES = {
    "count": ("$v", "$v = $int"),
    "total": ("$v", "$v = $tensor.clone()", "$v = $tensor + $int"),
    "items": ("$v", "$v = [$int, $int, $int]", "$v = $list", "$v = [$int, *$iter]"),
    "rows": ("$v", "$v = [$tensor, $tensor]"),
    "table": (
        "list($v.items())", "$v = {$key: $int, $key: $int}", "$v = {$i % 4: $Int for $i in $iter}",
        "$v = dict(enumerate($iter))", "$v = dict.fromkeys($iter, $int)", "$v = {**$table, $key: $int}", "$v = $table",
        "$v = collections.OrderedDict(enumerate($iter))", "$v = collections.Counter($iter)",
        "$v = collections.defaultdict(lambda: $int)",
    ),
    "seen": ("sorted($v)", "$v = {$key, $key}", "$v = set($iter)", "$v = {$Int for $i in $iter}"),
    "box": ("[$v.value, $v.other]", "$v = Box($int, $list)", "$v = Box(other=$items, value=$int)", "$v = $box"),
    "queue": ("list($v)", "$v = collections.deque($list)", "$v = collections.deque($iter, maxlen=3)"),
    "cursor": ("list($v)", "$v = iter($list)", "$v = $generator($int)", "$v = ($Int for $i in $list)"),
    "function": (
        "", "$v = lambda $i: $Int", "def $v($i):\n $Body\n return $Int",
        "def $v($i, $j=$list):\n $j.append($i)\n return len($j)",
        "def $v($i):\n try:\n  $Body\n  return $Int\n finally:\n  $Body",
        "def $v($i):\n for $j in $iter:\n  if $Cond:\n   return $j\n return $Int",
    ),
    "functions": ("", "$v = [lambda: $Int for $i in range(2)]", "$v = [lambda: $int, lambda: $int]"),
    "generator": (
        "", "def $v($i):\n yield $Int\n $Body\n yield $Int", "def $v($i):\n yield from $iter\n yield $Int",
        "def $v($i):\n for $j in $iter:\n  $Body\n  yield $j + $i",
        "def $v($i):\n if $Cond:\n  return\n yield $Int",
    ),
}  # fmt: skip
# The literal of a variable that may be an argument instead, so that the caller sees what is done to it.
AS_ARGUMENTS = {"items": "[3, 1, 2]", "table": "{0: 3, 2: 1}", "seen": "{0, 2}"}

STATEMENTS = """
    $count = $int
    $count += $int
    $count, $count = $int, $int
    $count, *$items = [$int, *$iter]
    $total = $tensor
    $total += $int
    $total = $total * 2 + $int
    $items.append($int)
    $items.extend($list[:2])
    $items += [$int]
    $items.insert($int, $int)
    $items[$int % len($items)] = $int
    $items[-1] += $int
    $items[$int:$int] = $list[:2]
    $items[0], $items[-1] = $items[-1], $int
    del $items[$int:$int]
    del $items[$int % len($items)]
    $items.remove($items[-1])
    $items.reverse()
    $items.sort(key=lambda $i: $i % $divisor, reverse=$cond)
    $items = $list
    $rows.append($tensor)
    $rows[0] = $tensor
    $table[$key] = $int
    $table.update({$key: $int})
    $table |= {$key: $int}
    $table.popitem()
    $table.clear()
    $seen.add($key)
    $seen.discard($key)
    $seen.update($iter)
    $seen ^= {$key}
    $box.value += $int
    $box.other = $list
    $box.other.append($int)
    $queue.appendleft($int)
    $queue.rotate($small)
    $function($int)
"""
COMPOUND_STATEMENTS = (
    "if $cond:\n $body",
    "if $cond:\n $body\nelse:\n $body",
    "for $i in $iter:\n $Body",
    "for $i in $iter:\n $total = $total * 2 + $Int",
    "for $i in $iter:\n if $Cond:\n  continue\n $Body",
    "for $i in $iter:\n $Body\n if $Cond:\n  break\nelse:\n $body",
    "for $i, $j in enumerate($rows[:3]):\n $total = $j * $i + $Tensor",
    "for $i in $items:\n if len($items) < 6:\n  $items.append($Int)\n $Body",
    "try:\n $body\nfinally:\n $body",
    "try:\n $body\n if $cond:\n  raise KeyError\n $body\nexcept LookupError:\n $body\nelse:\n $body",
    "try:\n $count = $items[$int]\nexcept IndexError:\n $body",
    "try:\n del $table[$key]\nexcept KeyError:\n $body\nfinally:\n $body",
    "try:\n $count = next($cursor)\nexcept StopIteration:\n $body",
    "try:\n try:\n  $count = $list.index($int)\n finally:\n  $body\nexcept ValueError:\n $body",
    "for $i in $iter:\n try:\n  if $Cond:\n   continue\n  $Body\n finally:\n  $Body",
    "with noting($items) as $i:\n $Body",
    "with Catching($items) as $i:\n $Body\n if $Cond:\n  raise KeyError\n $body",
    "with contextlib.suppress(IndexError):\n $count = $items[$int]\n $body",
    "with torch.no_grad():\n $total = $tensor + 1\n $body",
    "def $j():\n $i = yield $int\n try:\n  yield $Int\n finally:\n  $Body\n$k = $j()\nnext($k)\n"
    "$count = $k.send($int)\n$k.close()",
    "def $j():\n try:\n  yield $int\n except KeyError:\n  $body\n  yield $int\n$k = $j()\nnext($k)\n"
    "$count = $k.throw(KeyError())",
    "def $j():\n yield $int\n return $int\ndef $k():\n $i = yield from $j()\n yield $Int\n$items = list($k())",
)
