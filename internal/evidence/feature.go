package evidence

// A Feature is something that a pod's spec asks for and an ordinary pod's does not.
// Each is one bit, so that a Feature can also be a set.
type Feature uint16

// The features.
const (
	// TightMemory is a limit so low that the runtime may be killed while it sets the pod up.
	TightMemory Feature = 1 << iota
	Sysctls
	RuntimeClass
	// ExtraNetwork is a network beside the cluster's, as from Multus.
	ExtraNetwork
	// LocalProfile is an AppArmor or seccomp profile that must be on the node.
	LocalProfile
	UserNamespace
	ResourceClaims
	ImageVolume
	// SignedVolume is a projection of a pod certificate or a trust bundle, which waits for its signer.
	SignedVolume
	// NotInSpec is a feature that no pod has. It marks a wording that no spec can confirm.
	NotInSpec
)

// In reports whether any of the features is in the set.
func (f Feature) In(set Feature) bool { return f&set != 0 }

// FeaturesAt returns those that can hold a pod up at a stage, in any words.
func FeaturesAt(stage Stage) Feature {
	const ofRuntime = TightMemory | RuntimeClass | LocalProfile | UserNamespace
	switch stage {
	case StageVolumes:
		return SignedVolume
	case StageSandbox:
		return ofRuntime | Sysctls | ExtraNetwork | ResourceClaims
	case StageContainer:
		return ofRuntime | ImageVolume
	}
	return 0
}
