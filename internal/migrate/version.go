package migrate

import "cmp"

// Version is a connector's release. Its patch number changes no option.
type Version struct{ Major, Minor int }

func (v Version) before(major, minor int) bool {
	return cmp.Or(v.Major-major, v.Minor-minor) < 0
}
