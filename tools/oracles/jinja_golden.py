"""Writes what transformers renders for many small templates.

Usage: python tools/oracles/jinja_golden.py [TESTDATA_DIR]

jinja/golden.json has `variables`, as JSON text so that its keys keep their order, and `cases`. Each
case is a template and its text, or null where transformers raises an error.
"""

import argparse
import json
from datetime import datetime
from pathlib import Path
from unittest import mock

from transformers.utils import chat_template_utils

NOW = datetime(2025, 3, 7, 14, 5, 9)

VARIABLES = {
    "s": " Ab ç\tİß <a&b> 'q'\n\nend\u3000",
    "csv": "a,b,,c",
    "n": 7,
    "x": 2.5,
    "null": None,
    "huge": 12345678901234567890123,
    "numbers": [3, 1, 2, 1],
    "words": ["b", "A", "a", "é"],
    "d": {"z": 1, "a": [1.0, None, True], "items": "I", "pop": {}},
    "messages": [
        {"role": "user", "content": "Hi", "rank": 2},
        {"role": "assistant", "content": "<think>hm</think>\n\nYes", "rank": 1},
        {"role": "User", "content": None, "rank": 2, "calls": [{"name": "f"}]},
    ],
}

# Each line is printed inside a list, which shows its type too.
EXPRESSIONS = r"""
none, true, False, 1_000, 0x1F, 0o17, 0b11, 1e3, 1.5e-7, 1e16, 0.1 + 0.2, -0.0, 123456789.125, huge
'a' "b", 'it\'s', "\"'", '\x41\u00e9\U0001F600\101\q\0', '\é', '\u200b\x7f\xa0', s
(), (1,), (1, 2), [], {}, {1: 2, 1.0: 3, (1, 'a'): none}, d, d.items(), d.keys(), d.values()
7 // 2, -7 // 2, 7 % -3, -7.5 % 2, 7.5 // -2, 7 / 2, 4 / 2, 2 ** 10, 2 ** -1, 2 ** 3 ** 2, true + 1
1 + 2 * 3 ~ 4 ~ none if false else 1 ~ 2 * 3, -n | abs, - - n, +true, not 1 == 2
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, 'a' < 'é', [1, 2] < [1, 3], (1,) == [1], {'a': 1} == {'a': 1.0}
0 or '' or 'c', 1 and [] and 2, u or none, 1 if u, 1 if n else 2 if u else 3
'b' in csv, 'z' in d, 2 in numbers, 1 not in u, ('z', 1) in d.items(), u == u, u == none
'ab' * 2, 2 * [1], 'a' * -1, [1] + [2], (1,) + (2,), u ~ 1 ~ d.a
1 / 0
'a' + 1
'a' + u
[1] + (2,)
1 < 'a'
1 in 'a'
'a' in null
[] in d
u.name
u[0]
null[:1]
numbers[::0]
null.name, n.name, d.missing, numbers[9], numbers['a'], d[[]], messages.0.role, messages[-1].calls.0
d.items is callable, d['items'], d.pop, d['pop'], numbers.append, csv['upper']()
s[1], s[-1], s[4:8], s[-4:], s[:-99], s[99:], s[::-1], s[8:1:-3], numbers[1:], numbers[::-2]
range(3) | list, range(5, 0, -2) | list, range(9)[2:4] | list, range(0) | length
range(100001)
s.strip(), s.lstrip(), s.rstrip(), s.strip('\u3000 dA'), '\x1c\x85a\u200b'.strip(), s.strip('')
s.split(), s.split(none, 1), s.rsplit(none, 1), csv.split(','), csv.rsplit(',', 1), ''.split()
csv.split(',', maxsplit=0), 'aaa'.rsplit('aa'), 'a\r\nb\u2028\n'.splitlines(), s.splitlines(true)
csv.split('')
csv.partition(','), csv.rpartition(','), csv.partition('x'), csv.rpartition('x')
csv.replace(',', '--', 2), 'aé'.replace('', '.'), csv.removeprefix('a,'), csv.removesuffix('x')
csv.startswith(('x', 'a')), csv.startswith('b', 2), csv.endswith(',', 0, -1), csv.startswith('', 9)
s.find('ß'), s.rfind('\n'), s.find('x'), s.index('b', 3), csv.count(','), s.count('')
csv.index('x')
s.upper(), s.lower(), s.title(), s.capitalize(), 'ǆ ﬁn ᾳ ŉ'.title(), 'ﬁᾳ'.upper(), 'ΟΔΟΣ Σ'.lower()
'é'.ljust(3, '.'), 'é'.rjust(3), 'ab'.center(5, '*'), 'a'.center(4), '-4'.zfill(4), '-'.join(words)
'²'.isdigit(), '²'.isdecimal(), 'é'.isalpha(), 'a1'.isalnum(), ''.isspace(), 'a1'.islower()
','.join(numbers)
null.strip()
'{} {!r} {{}}'.format(1, 'a'), '{1}{0[a][1]}{k.z}'.format(d, 2, k=d)
'{:>4}|{:é^5}|{:05d}|{:+.2f}'.format('a', 'b', -3, x), '{:,}|{:.1%}|{:x}'.format(1234567, 0.5, 255)
'%s %r %d%% %5.1f|%-3s|%03d|%X %e %g' % (null, 'a', 2.9, x, 'é', -4, 255, x, 1e-5), '%(z)s' % d
'%s' % numbers, '%s-%s' | format(1, 2), '%(a)s' | format(a=1)
'%s %s' % 1
'%d' % 'a'
'a' % 1
d.get('z'), d.get('q'), d.get('q', 5), d.copy() == d, numbers.index(2), numbers.count(1)
numbers.append(1)
d.update({})
dict(a=1), dict(d, z=2).z, dict([('a', 1)]), namespace(a=1), namespace({'a': 1})['a']
namespace(_a=1)
raise_exception('no')
strftime_now('%Y-%m-%d %H:%M:%S.%f|%-d %b %B %a %A %j %p %y%z%Z 100%% é')
d | tojson, s | tojson, huge | tojson, {1: (), none: 1.5, false: {}} | tojson, '\b\x01\x7f' | tojson
d | tojson(indent=2), [[], {}] | tojson(indent=0), numbers | tojson(indent='\t')
d | tojson(sort_keys=true, separators=(',', ':')), 'é😀\x7f' | tojson(ensure_ascii=true)
u | tojson
numbers | select | tojson
d.keys() | tojson
s | e, s | e | e, '<' | safe + '<', '<' + '<' | safe, '<' | safe ~ '<', '<' | safe | forceescape
('<b>' | safe)[1:], ('a b' | safe).split(), ('a' | safe).replace('a', '<'), ('&' | safe).join('<>')
('<' | safe | trim | upper | string) + '<', ('<' | safe | replace('a', 'b')) + '<', 1 | safe
u | default(1), null | d(1), '' | default(1, true), u | default, u | length, u | list, u | trim
s | length, d | count, s | trim, 'xax' | trim('x'), 1 | string, null | upper, s | wordcount
"o'neil mc-coy (x)" | title, 'ßa B' | capitalize, 'a' | center(4), 121 | replace(1, null, 1)
'a\n\nb\n' | indent, 'a\r\n\nb' | indent(2, true, true), 'a\nb' | indent('> ')
'one two three four' | truncate(9), 'one two three' | truncate(6, true, '…', 0), 'one' | truncate(3)
' -1_2 ' | int, '1.9e1' | int, '３' | int, 'x' | int(5), '0x1f' | int(base=16)
-2.9 | int, null | int, '1.5' | float, (u ~ 'inf') | float, 'x' | float, n | float, -x | abs
x | round, 2.675 | round(2), x | round(0, 'ceil'), -2.55 | round(1, 'floor'), n | round
u | int
null | length
numbers | first, s | last, d | last, [] | first, u | last, csv | reverse, d | reverse | list
numbers | sort, words | sort, words | sort(true, true), words | unique | list, d | list, csv | list
messages | sort(attribute='rank,role') | map(attribute='role') | join('/'), d | items | first
{'b': 1, 'A': 2} | dictsort, {'b': 1, 'A': 2} | dictsort(by='value', reverse=true)
words | max, numbers | min, messages | min(attribute='rank'), [] | max, numbers | sum(start=0.5)
messages | sum('rank'), [[1], [2]] | sum(start=[]), numbers | batch(3, 0) | list, d.a | join
messages | join(', ', 'role'), messages | map(attribute='calls.0.name', default='-') | list
words | map('upper') | list, numbers | map('default', 1) | list, null | map('nothing') | list
numbers | select('odd') | list, numbers | reject('>', 1) | list, d.a | select | list
messages | selectattr('role', 'in', ['user']) | list, messages | rejectattr('content') | first
messages | selectattr('calls', 'defined') | map(attribute='rank') | list, u | items | list
1 if [] | select else 0, null | items is iterable, numbers | select | reverse
numbers | select | length
null | items | list
[1, 'a'] | sort
1 | trim(1, 2)
1 | trim(other=1)
1 | nothing
1 is nothing
1 | nothing if false else 2
u is defined, null is none, true is number, true is integer, x is float, huge is integer, 1 is true
u is iterable, u is sequence, d is sequence, d.keys() is sequence, n is iterable, d is mapping
n is odd, n is divisibleby 7, n is not eq 7, 1 is in numbers, n is ge(8), 'A' is upper, s is string
false is sameas false, 0 is sameas false, 'a' | e is escaped, 'trim' is filter, range is callable
"""

# Each line is a template, in which ⏎ stands for the end of a line.
STATEMENTS = r"""
a⏎  {% if true %}⏎  b⏎  {% endif %}⏎c⏎⏎
a {% if true %} b {% endif %} c⏎  {{ 1 }}⏎  {# note #}⏎d
a ⏎ {%- if true -%} ⏎ b ⏎ {%+ endif +%}⏎ {{- 1 -}} ⏎ {#- note -#} c
 {% raw %}⏎{{ a }} {% if %}⏎  {% endraw %}⏎{%- raw -%} b {%- endraw %}
{{ '}}' }}{{ {'a': {'b': 1}} }}{ {{ 1, 2 }} }{{ u }}{{ none }}{% print 1, 2 %}
{% if u %}a{% elif n > 9 %}b{% elif n: %}c{% else %}d{% endif %}
{% for k, v in d.items() %}{{ k }}={{ v }};{% endfor %}{% for c in 'aé' %}{{ c }}.{% endfor %}
{% for a, (b, c) in [(1, 'xy')] %}{{ c }}{% endfor %}{% for a in u %}a{% else %}b{% endfor %}
{% for a, b in [(1, 2, 3)] %}{% endfor %}
{% for a in null %}{% endfor %}
{% for a in 'abc' %}{{ loop.index, loop.index0, loop.first, loop.last, loop.length }}{% endfor %}
{% for a in 'abc' %}{{ loop.revindex, loop.revindex0, loop.previtem, loop.nextitem }}{% endfor %}
{% for a in [1, 1, 2] %}{{ loop.cycle('x', 'y') }}{{ loop.changed(a) }}{% endfor %}
{% for a in numbers if a > 1 %}{{ a }}/{{ loop.length }} {% endfor %}
{% for a in [1, [2, [3]]] recursive %}{{ loop(a) if a is iterable else loop.depth }}{% endfor %}
{% for a in 'ab' %}{% for b in 'cd' if loop.first %}{{ a }}{{ loop.index }}{% endfor %}{% endfor %}
{% for a in numbers %}{% if a == 1 %}{% continue %}{% endif %}{{ a }}{% endfor %}
{% for a in numbers %}{{ a }}{% break %}{% else %}!{% endfor %}
{% for a in 'ab' %}{{ a }}{% set b %}x{% break %}{% endset %}!{% endfor %}
{% set o = namespace(v=0) %}{% for a in 'abc' if not o.v %}{{ a }}{% set o.v = 1 %}{% endfor %}
{% set g = numbers | select %}{{ g | first }}{{ g | list }}{{ g | list }}
{% for a in 'ab' %}{{ n }}{% set n = a %}{{ n }}{% endfor %}{{ n }}
{% if true %}{% set a = 1 %}{% endif %}{{ a }}{% if false %}{% set n = 1 %}{% endif %}{{ n }}
{% for a in 'a' %}[{{ n }}]{% endfor %}{% set n = 1 %}
{% macro f() %}[{{ n }}]{% endmacro %}{{ f() }}{% set n = 1 %}{{ f() }}
{% macro f() %}[{{ a }}]{% set n = 1 %}{% endmacro %}{% for a in 'b' %}{{ f() }}{% endfor %}{{ n }}
{% set a, b = 1, 2 %}{% set o = namespace() %}{% set o.a, o.b = b, a %}{{ o }}
{% set d.z = 1 %}
{% set a | upper %}x{{ n }}{% set n = 0 %}{% endset %}{{ a }}{{ n }}
{% filter trim | replace('a', n) %} a {% endfilter %}{% set n = 1 %}
{% with a = 1, n = n + 1 %}{{ a }}{{ n }}{% endwith %}{{ a }}{{ n }}
{% generation %}{% set a = 1 %}{{ a }}{% endgeneration %}{{ a }}
{% macro f(a, b=a + 1, c=n) %}{{ a, b, c }}{% endmacro %}{{ f(1) }}{{ f(c=0, a=2) }}{{ f(*'xy') }}
{% macro f(a) %}{{ a, varargs, kwargs }}{% endmacro %}{{ f() }}{{ f(1, 2, **{'k': 3}) }}
{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}
{% macro f(a) %}{% endmacro %}{{ f(1, a=2) }}
{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(9) | length }}
{% macro f() %}<{{ caller(1) }}>{% endmacro %}{% call(a, b=2) f() %}{{ a, b, n }}{% endcall %}
{% macro f() %}{% endmacro %}{% call f() %}{% endcall %}
{% set j = joiner('|') %}{% for a in 'abc' %}{{ j() }}{{ a }}{% endfor %}
{% if false %}{% include 'a' %}{{ 1 | nothing }}{{ 1 | urlize }}{{ s.encode() }}{% endif %}ok
{% for m in messages if m.content %}{{ m.content.split('</think>')[-1].lstrip('\n') }}{% endfor %}
{% if true %}
{% endif %}
{% for a in b %}{% endif %}
{% break %}
{% for a in 'a' %}{% macro f() %}{% break %}{% endmacro %}{% endfor %}
{% for loop in 'a' %}{% endfor %}
{% set true = 1 %}
{% do 1 %}
{% macro f(a=1, b) %}{% endmacro %}
{{ f(a=1, 2) }}
{{ }}
{{ 1 + }}
{{ (1 }}
{{ 'a }}
{{ 007 }}
{{ '\x4' }}
{{ a ? b }}
{# a
{% raw %}a
"""


def templates() -> list[str]:
    expressions = ["{{ [" + line + "] }}" for line in EXPRESSIONS.strip("\n").split("\n")]
    statements = STATEMENTS.strip("\n").split("\n")
    with_lines = [line for line in statements if "⏎" in line]
    return (
        expressions
        + [line.replace("⏎", "\n") for line in statements]
        + [line.replace("⏎", end) for line in with_lines for end in ("\r\n", "\r")]
    )


def rendered(template: str) -> str | None:
    try:
        text: str = chat_template_utils._compile_jinja_template(template).render(**VARIABLES)
    except Exception:
        return None
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("testdata", nargs="?", type=Path, default=Path("testdata"))
    folder = parser.parse_args().testdata / "jinja"
    with mock.patch.object(chat_template_utils, "datetime", mock.Mock(now=lambda: NOW)):
        cases = [json.dumps([each, rendered(each)], ensure_ascii=False) for each in templates()]
    folder.mkdir(exist_ok=True)
    head = '{"variables": ' + json.dumps(json.dumps(VARIABLES)) + ',\n"cases": [\n'
    (folder / "golden.json").write_text(head + ",\n".join(cases) + "\n]}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
