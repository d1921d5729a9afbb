"""Check the rules for plain lines that ruff cannot: `python scripts/check_style.py src`.

ruff has no rule for nested conditional expressions or for vague names, and it asks for no docstring in a module whose
path has an underscore, which all of ours have.
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

VAGUE_NAMES = {"own", "found", "each", "given"}
NOT_A_VERB = re.compile(r"(The|An?|What|Whether|How|Each|If|Or)\b")
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


def fault_of(node: ast.AST) -> str | None:
    """Return what is wrong with this node, if anything is."""
    match node:
        case ast.IfExp() if sum(isinstance(part, ast.IfExp) for part in ast.walk(node)) > 1:
            return "Conditional expressions are nested. Use if statements."
        case ast.NamedExpr():
            return "An assignment stands inside an expression. Give it a line."
        case ast.Assign(targets=[ast.Tuple()], value=ast.Tuple()):
            return "Several values are assigned at once. Give each a line."
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) if name in VAGUE_NAMES:
            return f"`{name}` does not say what it holds."
        case ast.FunctionDef(decorator_list=[]) if NOT_A_VERB.match(ast.get_docstring(node) or ""):
            return "Start the docstring with what the function does."
        case ast.Call(func=ast.Name(id="hasattr")):
            return "Tell objects apart by their types, and not by hasattr."
    if isinstance(node, COMPREHENSIONS) and len(node.generators) > 2:
        return "A comprehension has more than two loops. Use for statements."
    return None


def faults_in(source: str) -> Iterator[tuple[int, str]]:
    """Yield the line and the message of each fault in a module's source."""
    module = ast.parse(source)
    for node in ast.walk(module):
        fault = fault_of(node)
        if fault:
            yield node.lineno, fault
    for node in module.body:
        if isinstance(node, DEFINITIONS) and not node.name.startswith("_") and not ast.get_docstring(node):
            yield node.lineno, f"`{node.name}` is public, and has no docstring."


def main(paths: list[Path]) -> int:
    """Print every fault in these files and folders, and return the exit code."""
    files = [file for path in paths for file in ([path] if path.is_file() else sorted(path.rglob("*.py")))]
    exit_code = 0
    for file in files:
        for line, message in sorted(faults_in(file.read_text(encoding="utf-8"))):
            print(f"{file}:{line}: {message}")
            exit_code = 1
    return exit_code


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]]))
