"""Methods for graph networks. They see the model as a core.graph.Passing."""
