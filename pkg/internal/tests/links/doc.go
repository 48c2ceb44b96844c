// Package links has the benchmarks of slow links and hung peers, on real processes. Run them with make bench-links.
package links
