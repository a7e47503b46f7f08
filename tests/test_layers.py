import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_imports_point_down_the_table_of_the_architecture():
    rows = re.findall(r"^\| (`.+?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    depths = {name: k for k, row in enumerate(rows) for name in re.findall(r"`(\w+)/?`", row)}
    for path in (ROOT / "xraybow").rglob("*.py"):
        own = path.relative_to(ROOT / "xraybow").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and not own.startswith("_"):
                for alias in node.names:
                    package, part, *_ = f"{node.module}.{alias.name}".split(".")
                    if package == "xraybow" and not part.startswith("_"):
                        assert depths[part] >= depths[own], f"{path} imports {part}"
