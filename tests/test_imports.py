import ast
from pathlib import Path

import dela_tf

# A module may import only from its own entry and from earlier ones.
ORDER = [
    "lazy",
    "errors",
    "checks",
    "files",
    "data",
    "datasets",
    "metrics",
    "run_folder",
    "layers",
    "losses",
]
ORDER += [
    "models",
    "training",
    "classifier",
    "experiments",
    "serving",
    "reports",
    "cli",
    "__main__",
]


def test_imports_point_one_way():
    root, wrong = Path(dela_tf.__file__).parent, []
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        rank = ORDER.index(path.relative_to(root).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("dela_tf"):
                targets = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                wrong += [(path, name) for name in targets if ORDER.index(name) > rank]
    # `auto` is a model that trains other models.
    assert wrong == [(root / "models" / "auto.py", "training")]
