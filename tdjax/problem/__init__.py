"""The problem: Markov reward processes, features and their exact solution, on the host.

Each line imports only from those above it:

    algebra/            dense and sparse linear algebra
    model/              a checked list of outcomes, from a matrix, an edge list or an MDP
    markov/             the chain of those outcomes: its classes, stationary law and mixing time
    readers/            a chain, or a table with a row for each state, from a file
    mrp, read           `MRP`, which is a chain and a discount, and `read_mrp`
    chains, features    the built-in models and features, which `catalogue` finds by name
    analysis            TD(0)'s fixed point and the paper's constants
    solutions/          every method's fixed point and errors

The other files hold small things that every layer of tdjax uses.
"""
