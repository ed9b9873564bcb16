from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other_in_a_cycle():
    """Imports inside functions and under TYPE_CHECKING count. A CycleError names the files."""
    graph = grimp.build_graph("unmask", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("unmask.core.question") < order.index("unmask.workflows.explain.api")
