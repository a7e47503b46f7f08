"""The paper's detector: a structural SVM and efficient subwindow search (ESS)."""
