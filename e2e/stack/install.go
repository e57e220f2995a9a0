package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	// MongoVersionVariable picks a MongoDB release from conda-forge, such as 6.0.
	MongoVersionVariable = "MONGODB"
	defaultMongoVersion  = "8.0"

	copyGoal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
)

var errNoInstaller = errors.New("install MongoDB 5.0 or later, Java " + JavaRelease + " and Maven 3.10; " +
	"or micromamba or conda, which fetch them; or Docker, which is enough for make demo and make dev")

// cached returns a directory in the user's cache, which fill completes once
// among all processes. A fill that was cut short is done again.
func cached(name string, fill func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "tailrace", name)
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", dir, err)
	}
	complete := filepath.Join(dir, ".complete")
	if _, err := os.Stat(complete); err == nil {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "Installing %s (first use only)\n", dir)
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", fmt.Errorf("install %s: %w", name, err)
	}
	return dir, os.WriteFile(complete, nil, 0o644)
}

// fromConda installs conda-forge packages and returns their bin directory.
func fromConda(ctx context.Context, name string, packages ...string) (string, error) {
	dir, err := cached(name, func(dir string) error {
		for _, installer := range []string{"micromamba", "conda"} {
			if _, err := exec.LookPath(installer); err == nil {
				args := []string{"create", "--yes", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
				return run(exec.CommandContext(ctx, installer, append(args, packages...)...))
			}
		}
		return errNoInstaller
	})
	return filepath.Join(dir, "bin"), err
}

// mongoProgram finds mongod or mongos: on PATH, unless a version was asked for.
func mongoProgram(ctx context.Context, program string) (string, error) {
	version := strings.TrimSpace(os.Getenv(MongoVersionVariable))
	if path, err := exec.LookPath(program); err == nil && version == "" {
		return path, nil
	}
	version = cmp.Or(version, defaultMongoVersion)
	bin, err := fromConda(ctx, "mongodb-"+version, "mongodb="+version)
	return filepath.Join(bin, program), err
}

// LZ4 finds the program of the reference LZ4 library, which librdkafka uses: on PATH, or from conda-forge.
func LZ4(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("lz4"); err == nil {
		return path, nil
	}
	bin, err := fromConda(ctx, "lz4", "lz4-c")
	return filepath.Join(bin, "lz4"), err
}

// mavenProgram finds mvn: on PATH, or from conda-forge.
func mavenProgram(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("mvn"); err == nil {
		return path, nil
	}
	bin, err := fromConda(ctx, "maven", "openjdk="+JavaRelease, "maven")
	return filepath.Join(bin, "mvn"), err
}

// fromMaven returns a directory with the jars of artifacts, each given as
// group:name:version, and of all that they need at run time.
func fromMaven(ctx context.Context, name string, artifacts []string, flags ...string) (string, error) {
	return cached(name, func(dir string) error {
		mvn, err := mavenProgram(ctx)
		if err != nil {
			return err
		}
		pom := filepath.Join(dir, "pom.xml")
		if err := writeFile(pom, projectOf(artifacts)); err != nil {
			return err
		}
		args := []string{"--batch-mode", "--quiet", "--file", pom, copyGoal, "-DincludeScope=runtime", "-DoutputDirectory=" + dir}
		cmd := exec.CommandContext(ctx, mvn, append(args, flags...)...)
		// A Maven from conda-forge has its Java beside it.
		cmd.Env = append(os.Environ(), "PATH="+os.Getenv("PATH")+string(os.PathListSeparator)+filepath.Dir(mvn))
		return run(cmd)
	})
}

func projectOf(artifacts []string) string {
	var dependencies strings.Builder
	for _, artifact := range artifacts {
		parts := strings.Split(artifact, ":")
		fmt.Fprintf(&dependencies, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>\n",
			parts[0], parts[1], parts[2])
	}
	return `<project><modelVersion>4.0.0</modelVersion>
<groupId>tailrace</groupId><artifactId>stack</artifactId><version>0</version>
<dependencies>` + dependencies.String() + `</dependencies></project>`
}

func writeFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o600)
}
