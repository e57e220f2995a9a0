package stack

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// JavaRelease is the release of Java that runs Kafka and Connect.
const JavaRelease = "25"

const (
	log4jBinding = "org.apache.logging.log4j:log4j-slf4j-impl:2.25.5"
	log4jCore    = "org.apache.logging.log4j:log4j-core:2.25.5"
)

// quickStartJVM trades peak speed for a quick, cheap start.
var quickStartJVM = []string{"-Xms128m", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"}

// fullJVM is for measurements.
var fullJVM = []string{"-Xmx2g", "-XX:+UseParallelGC"}

// javaCommand returns a command line up to the main class. The jars are listed
// in a fixed order because a class-data archive is valid for one order only.
func javaCommand(java, jarDir string, flags ...[]string) []string {
	jars, _ := filepath.Glob(filepath.Join(jarDir, "*.jar"))
	classPath := strings.Join(jars, string(os.PathListSeparator))
	return slices.Concat([]string{java, "-Dlog4j2.level=WARN", "-cp", classPath}, slices.Concat(flags...))
}

func writeProperties(path string, properties map[string]string) error {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		fmt.Fprintf(&text, "%s=%s\n", name, strings.ReplaceAll(properties[name], "\n", `\n`))
	}
	return writeFile(path, text.String())
}

// javaProgram finds a release of java: under JAVA_HOME, on PATH, or from conda-forge.
func javaProgram(ctx context.Context, release string) (string, error) {
	for _, java := range []string{filepath.Join(os.Getenv("JAVA_HOME"), "bin", "java"), "java"} {
		// The first line reads "openjdk 25.0.3 2026-04-21 LTS".
		output, err := exec.CommandContext(ctx, java, "--version").Output()
		if words := strings.Fields(string(output)); err == nil && len(words) > 1 && strings.HasPrefix(words[1]+".", release+".") {
			return exec.LookPath(java)
		}
	}
	bin, err := fromConda(ctx, "java-"+release, "openjdk="+release)
	return filepath.Join(bin, "java"), err
}
