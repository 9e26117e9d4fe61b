package api

// Output describes the files that a driver or an executor left on a worker.
type Output struct {
	// Executor is nil for the driver.
	Executor *int          `json:"executor,omitempty"`
	Worker   string        `json:"worker"`
	Dir      string        `json:"dir"`
	Entries  []OutputEntry `json:"entries,omitempty"`
	// OmittedCount is the number of further entries in Dir.
	OmittedCount int `json:"omittedCount,omitempty"`
	// Incomplete is set if the scan of Dir failed or timed out, so that the counts are lower bounds.
	Incomplete bool `json:"incomplete,omitempty"`
}

// OutputEntry is a file, or a directory with the totals of its tree.
type OutputEntry struct {
	// Path is relative to Output.Dir. A directory's ends in a slash. An unprintable one is a quoted Go string.
	Path      string `json:"path"`
	Bytes     int64  `json:"bytes"`
	FileCount int    `json:"fileCount"`
}
