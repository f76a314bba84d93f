"""Shortest-path sums for closeness, betweenness and load, from many sources at a time.

One breadth-first search serves `LANE_COUNT` sources. A bit mask per node marks the sources that reach it at the
current level, and each node's values are contiguous in one row, so that traversing an edge is one vector
addition for all sources. The backward pass is Brandes's, with load in the second half of each row.
"""

import numpy as np

from recsys.numerics.jit import compile_kernel

LANE_COUNT = 32
ROW_WIDTH = 2 * LANE_COUNT


# No fastmath: the order of the float32 additions must not depend on the CPU.
@compile_kernel()
def _sum_neighbor_rows(
    neighbors: np.ndarray,
    masks: np.ndarray,
    lane_mask: int,
    flow: np.ndarray,
    selected_nodes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum the `flow` rows of the neighbors whose mask intersects `lane_mask`."""
    selected_count = 0
    for neighbor in neighbors:
        selected_nodes[selected_count] = neighbor
        selected_count += (masks[neighbor] & lane_mask) != 0
    # The last row of `flow` is zeros, and pads the list to a multiple of eight.
    for padding in range(8):
        selected_nodes[selected_count + padding] = len(flow) - 1
    for lane in range(ROW_WIDTH):
        out[lane] = 0
    for index in range(0, selected_count, 8):
        a, b, c, d = (
            flow[selected_nodes[index]],
            flow[selected_nodes[index + 1]],
            flow[selected_nodes[index + 2]],
            flow[selected_nodes[index + 3]],
        )
        e, f, g, h = (
            flow[selected_nodes[index + 4]],
            flow[selected_nodes[index + 5]],
            flow[selected_nodes[index + 6]],
            flow[selected_nodes[index + 7]],
        )
        for lane in range(len(out)):
            out[lane] += ((a[lane] + b[lane]) + (c[lane] + d[lane])) + ((e[lane] + f[lane]) + (g[lane] + h[lane]))


@compile_kernel(error_model="numpy")
def sum_paths(
    indptr: np.ndarray, neighbors: np.ndarray, sources: np.ndarray, scratch: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return each node's distance, betweenness and load, summed over the sources, and the maximum depth.

    `scratch` is zeros of shape (3, node_count + 1, ROW_WIDTH), and its dtype sets the precision.
    """
    node_count = len(indptr) - 1
    flow, inbound, pending = scratch[0], scratch[1], scratch[2]
    totals = np.zeros((3, node_count))
    visited_masks = np.zeros(node_count, np.uint32)
    masks = np.zeros(node_count, np.uint32)
    next_masks = np.zeros(node_count, np.uint32)
    selected_nodes = np.empty(node_count + 8, np.uint32)
    # Per level: the nodes that some source first reaches at that depth, and the mask of those sources.
    nodes = np.empty(node_count * LANE_COUNT + 1, np.uint32)
    lanes = np.empty(node_count * LANE_COUNT, np.uint32)
    level_indptr = np.zeros(node_count + 3, np.int64)
    max_depth = 0

    for source_offset in range(0, len(sources), LANE_COUNT):
        end = min(LANE_COUNT, len(sources) - source_offset)
        for lane in range(end):
            node = sources[source_offset + lane]
            nodes[lane] = node
            lanes[lane] = visited_masks[node] = masks[node] = 1 << lane
            flow[node, lane] = flow[node, LANE_COUNT + lane] = 1
        depth = 0
        level_indptr[1] = end

        # Forward pass. `inbound` gets the number of shortest paths and the number of predecessors.
        while level_indptr[depth] < level_indptr[depth + 1]:
            begin = end
            for entry in range(level_indptr[depth], begin):
                node, mask = nodes[entry], lanes[entry]
                for neighbor in neighbors[indptr[node] : indptr[node + 1]]:
                    unvisited_mask = mask & ~visited_masks[neighbor]
                    nodes[end] = neighbor
                    end += (unvisited_mask != 0) & (next_masks[neighbor] == 0)
                    next_masks[neighbor] |= unvisited_mask
            for entry in range(begin, end):
                node = nodes[entry]
                lanes[entry] = next_masks[node]
                adjacent_nodes = neighbors[indptr[node] : indptr[node + 1]]
                _sum_neighbor_rows(adjacent_nodes, masks, lanes[entry], flow, selected_nodes, pending[entry - begin])
            for entry in range(level_indptr[depth], begin):
                masks[nodes[entry]] = 0
            depth += 1
            level_indptr[depth + 1] = end
            for entry in range(begin, end):
                node, mask, sums = nodes[entry], lanes[entry], pending[entry - begin]
                next_masks[node] = 0
                masks[node] = mask
                visited_masks[node] |= mask
                for lane in range(LANE_COUNT):
                    if mask >> lane & 1:
                        inbound[node, lane] = flow[node, lane] = sums[lane]
                        inbound[node, LANE_COUNT + lane] = sums[LANE_COUNT + lane]
                        flow[node, LANE_COUNT + lane] = 1
                        totals[0, node] += depth
        max_depth = max(max_depth, depth - 1)
        _clear_nodes(nodes[:end], visited_masks, flow)

        # Backward pass. `flow` now holds the dependency that a node propagates to each predecessor.
        for level in range(depth - 1, 0, -1):
            begin, stop = level_indptr[level], level_indptr[level + 1]
            for entry in range(begin, stop):
                node = nodes[entry]
                adjacent_nodes = neighbors[indptr[node] : indptr[node + 1] if level < depth - 1 else indptr[node]]
                _sum_neighbor_rows(adjacent_nodes, masks, lanes[entry], flow, selected_nodes, pending[entry - begin])
            for entry in range(stop, level_indptr[level + 2]):
                masks[nodes[entry]] = 0
            for entry in range(begin, stop):
                node, mask, sums = nodes[entry], lanes[entry], pending[entry - begin]
                masks[node] = mask
                for lane in range(LANE_COUNT):
                    if mask >> lane & 1:
                        betweenness, load = inbound[node, lane] * sums[lane], sums[LANE_COUNT + lane]
                        totals[1, node] += betweenness
                        totals[2, node] += load
                        flow[node, lane] = (1 + betweenness) / inbound[node, lane]
                        flow[node, LANE_COUNT + lane] = (1 + load) / inbound[node, LANE_COUNT + lane]
        _clear_nodes(nodes[:end], masks, flow)
    return totals, max_depth


@compile_kernel()
def _clear_nodes(nodes: np.ndarray, masks: np.ndarray, flow: np.ndarray) -> None:
    for node in nodes:
        masks[node] = 0
        for lane in range(ROW_WIDTH):
            flow[node, lane] = 0
