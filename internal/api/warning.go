package api

// WarningHeader carries a warning about a successful reply, for the client to print.
const WarningHeader = "Hearth-Warning"
