package diagnose

// The reasons of SystemPodProblem.
const (
	PodAdmissionFailed Reason = "PodAdmissionFailed"
)

func systemPodProblems() []Problem { return nil }
